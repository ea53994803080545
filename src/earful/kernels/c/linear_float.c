// A linear layer in float32, for the few small layers that rounding would harm.
#include "linear.h"

INLINE float *row_of(const Linear *layer, Size row) {
    return (float *)layer->scratch + row * layer->depth;
}

static void prepare_row(const Linear *layer, Size row) { read_row(layer, row, row_of(layer, row)); }

INLINE void multiply_rows(int rows, const Linear *layer, Size first_row, Size panel,
                          Floats results[TILE_ROWS][TILE_VECTORS]) {
    const float *weights = (const float *)layer->panels + panel * PANEL * layer->depth;
    const float *x = row_of(layer, first_row);
    Floats sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (Size at = 0; at < layer->inputs; at++, weights += PANEL) {
        UNROLLED for (int row = 0; row < rows; row++) {
            Floats repeated = all(x[row * layer->depth + at]);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                sums[row][v] = multiply_add(repeated, load(weights + v * LANES), sums[row][v]);
            }
        }
    }
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) results[row][v] = sums[row][v];
    }
}

static void multiply_tile(const Linear *layer, Size first_row, Size rows, Size panel, Ahead ahead) {
    (void)ahead;  // these layers are small
    Floats sums[TILE_ROWS][TILE_VECTORS];
    WITH_CONSTANT_ROWS(rows, multiply_rows, layer, first_row, panel, sums);
    for (Size row = 0; row < rows; row++) {
        const float *bias = layer->bias + panel * PANEL;
        for (int v = 0; v < TILE_VECTORS; v++) sums[row][v] += load(bias + v * LANES);
        finish(layer, first_row + row, panel, sums[row]);
    }
}

EXPORT bool linear_float(Team *team, const void *arguments) {
    multiply_tiles(team, arguments, (Method){prepare_row, multiply_tile, TILE_ROWS, sizeof(float)});
    return true;
}
