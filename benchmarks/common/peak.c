// The inner loop of the 8-bit products, alone. machine.py times it.
#include "dots.h"

#define DEPTH 384

// Returns the number of multiplications and additions.
double multiply_tiles(int count) {
    _Alignas(64) uint8_t levels[TILE_ROWS * DEPTH] = {1}, panel[PANEL * DEPTH] = {1};
    for (int tile = 0; tile < count; tile++) {
        Tile sums;
        Product product = {TILE_ROWS, .rows_are_levels = true, CHAIN_QUADS, .prefetches = false};
        dot_tile(sums, product, levels, DEPTH, 4, panel, DEPTH / 4);
        // The compiler must take the sums to be used, and the inputs to have changed.
        __asm__ volatile("" : : "r"(sums), "r"(levels), "r"(panel) : "memory");
    }
    return 2.0 * count * TILE_ROWS * PANEL * DEPTH;
}
