// The inner loop of the 8-bit products, alone. machine.py times it.
#include "dots.h"

#define DEPTH 384

#ifdef MATRIX_ROWS
#define ROWS MATRIX_ROWS
#else
#define ROWS TILE_ROWS
#endif

// Returns the number of multiplications and additions.
double multiply_tiles(int count) {
    ALIGNED uint8_t levels[ROWS * DEPTH] = {1}, panel[PANEL * DEPTH] = {1};
    for (int tile = 0; tile < count; tile++) {
        Ints sums[ROWS][TILE_VECTORS];
#ifdef MATRIX_ROWS
        dot_matrix(sums, ROWS, levels, DEPTH, panel);
#else
        Product product = {ROWS, .rows_are_levels = true, CHAIN_QUADS, .prefetches = false};
        dot_tile(sums, product, levels, DEPTH, 4, panel, DEPTH / 4);
#endif
        // The compiler must take the sums to be used, and the inputs to have changed.
        __asm__ volatile("" : : "r"(sums), "r"(levels), "r"(panel) : "memory");
    }
    return 2.0 * count * ROWS * PANEL * DEPTH;
}
