// A linear layer in 8 bits.
//
// Each row is rounded with a step and a zero of its own, so its result never depends on the other
// rows. The zero is taken out of the product afterwards, with the sum of each output's factors.
// A row is spread first, and the weights got the inverse of that when they were packed.
#include "linear.h"
#include "spread.h"

#ifdef MATRIX_ROWS
#define MOST_ROWS MATRIX_ROWS
#else
#define MOST_ROWS TILE_ROWS
#endif

typedef struct {
    float step, offset;  // value = level * step + offset
} Rounding;

INLINE uint8_t *levels_of(const Linear *layer, Size row) {
    return layer->scratch + row * layer->depth;
}

INLINE const uint8_t *panel_of(const Linear *layer, Size panel) {
    return layer->panels + panel * PANEL * layer->depth;
}

INLINE Rounding *rounding_of(const Linear *layer, Size row) {
    return (Rounding *)levels_of(layer, layer->rows) + row;
}

INLINE void round_in_blocks(const Linear *layer, Size row, int block_size) {
    ALIGNED float values[MAX_WIDTH];
    read_row(layer, row, values);
    Floats lowest = {0}, highest = {0}, checksum = {0};
    for (Size start = 0; start < layer->depth; start += block_size) {
        Floats block[SPREAD_BLOCK / LANES];
        prefetch_floats(layer->x, first_input(layer, row + 1) + start, block_size);
        spread(values + start, block_size, block);
        checksum += block[0];
        UNROLLED for (int v = 0; v < block_size / LANES; v++) {
            lowest = smaller(lowest, block[v]);
            highest = larger(highest, block[v]);
            store(values + start + v * LANES, block[v]);
        }
    }
    float low = -largest_of(-lowest), range = largest_of(highest) - low;
    // Levels cannot hold what is not a number, so the step carries it on to the result.
    float step = (range > 1e-30f ? range / LINEAR_LEVELS : 1) + 0 * sum_of(checksum);
    float offset = low - LOWEST_LEVEL * step;
    *rounding_of(layer, row) = (Rounding){step, offset};
    uint8_t *levels = levels_of(layer, row);
    for (Size at = 0, depth = layer->depth; at < depth; at += LANES) {
        store_rounded_bytes(levels + at, (load(values + at) - offset) * (1 / step));
    }
}

static void round_row(const Linear *layer, Size row) {
    if (layer->depth == NARROW_SPREAD_BLOCK) {
        round_in_blocks(layer, row, NARROW_SPREAD_BLOCK);
    } else {
        round_in_blocks(layer, row, SPREAD_BLOCK);
    }
}

INLINE void multiply_rows(int rows, const Linear *layer, Size first_row, Size panel, Ahead ahead,
                          Tile sums) {
    Tile tile;
    // Without chains to widen, a longer loop would only make the compiler run out of registers.
    int chain_quads = SUMS_IN_16_BITS ? CHAIN_QUADS : 1;
    Product product = {rows, .rows_are_levels = true, chain_quads, .prefetches = true, ahead};
    dot_tile(tile, product, levels_of(layer, first_row), layer->depth, 4, panel_of(layer, panel),
             layer->depth / 4);
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[row][v] = tile[row][v];
    }
}

INLINE void sum_products(const Linear *layer, Size first_row, Size rows, Size panel, Ahead ahead,
                         Ints sums[][TILE_VECTORS]) {
#ifdef MATRIX_ROWS
    // Fewer rows wait for the weights to arrive from memory, which the matrix unit cannot hasten.
    if (rows > TILE_ROWS) {
        dot_matrix(sums, rows, levels_of(layer, first_row), layer->depth, panel_of(layer, panel));
        return;
    }
#endif
    WITH_CONSTANT_ROWS(rows, multiply_rows, layer, first_row, panel, ahead, sums);
}

static void multiply_tile(const Linear *shared, Size first_row, Size rows, Size panel,
                          Ahead ahead) {
    ALIGNED Ints sums[MOST_ROWS][TILE_VECTORS];
    for (Size row = first_row; row < first_row + rows; row++) {
        Size first = first_output(shared, row) + panel * PANEL;
        prefetch_floats(shared->out, first, PANEL);
        if (shared->residual) prefetch_floats(shared->residual, first, PANEL);
    }
    sum_products(shared, first_row, rows, panel, ahead, sums);
    const Linear copy = *shared, *layer = &copy;  // so that no store below can seem to change it
    for (Size row = 0; row < rows; row++) {
        Rounding rounding = *rounding_of(layer, first_row + row);
        Floats values[TILE_VECTORS];
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            Size column = panel * PANEL + v * LANES;
            Floats offsets = load(layer->factor_sums + column) * rounding.offset;
            Floats unscaled = multiply_add(to_floats(sums[row][v]), all(rounding.step), offsets);
            values[v] =
                multiply_add(unscaled, load(layer->scales + column), load(layer->bias + column));
        }
        finish(layer, first_row + row, panel, values);
    }
}

EXPORT bool linear_int8(Team *team, const void *arguments) {
    multiply_tiles(team, arguments, (Method){round_row, multiply_tile, MOST_ROWS, sizeof(int8_t)});
    return true;
}
