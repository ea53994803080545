// The inner loops of every 8-bit product.
//
// One side is a panel: PANEL columns side by side, each contributing one quad at a time. The other
// side is a few rows, whose quads are repeated across the lanes. The tile of sums stays in the
// registers. Integer sums are exact, so a row gets the same bits in a tile of any height.
#pragma once

#include "vectors.h"

#define PANEL (TILE_VECTORS * LANES)
#define PANEL_QUAD_BYTES (4 * PANEL)
#define MIDDLE_LEVEL (LOWEST_LEVEL + 128)
#define PREFETCH_BYTES 4096  // the CPU's own prefetching stops at the edge of each page

// A chain is four quads. With SUMS_IN_16_BITS, each half of a chain has eight products that must
// fit 16 bits together. So the positive factors among the eight, and the negative ones, may each
// add up to CHAIN_PEAK at most. Rounding may add 0.5 to each. Factors are seldom all large at once,
// so this costs them about one bit.
#define CHAIN_QUADS 4
#define CHAIN (4 * CHAIN_QUADS)
#define CHAIN_PEAK(top_level) (INT16_MAX / (top_level) - 4)
// A linear layer's rows give up a bit where that lets its weights keep theirs.
#define LINEAR_LEVELS (SUMS_IN_16_BITS ? 127 : 255)
// A factor this large is safe in one quad of any levels, or in two quads of levels up to 127.
#define FACTOR_PEAK (SUMS_IN_16_BITS ? 64 : 127)

typedef Ints Tile[TILE_ROWS][TILE_VECTORS];

INLINE void clear_tile(Tile sums, int rows) {
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[row][v] = (Ints){0};
    }
}

INLINE void prefetch_after(const uint8_t *panel) {
    UNROLLED for (int line = 0; line < PANEL_QUAD_BYTES; line += CACHE_LINE_BYTES) {
        __builtin_prefetch((const void *)((uintptr_t)panel + PREFETCH_BYTES + line));
    }
}

// Weights that a later tile will need. A share is fetched from memory with each quad.
typedef struct {
    uintptr_t address;  // it may lie past the end of the weights
    Size bytes_a_quad;
} Ahead;

// Adds one quad of each row, times one quad of each of the panel's columns.
INLINE void dot_quad(Tile partial, Tile sums, bool opens, int rows, const uint8_t *row_quads,
                     Size row_bytes, const uint8_t *panel, bool rows_are_levels) {
    Ints columns[TILE_VECTORS];
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
        columns[v] = in_register(load_quads(panel + 4 * LANES * v));
    }
    UNROLLED for (int row = 0; row < rows; row++) {
        Ints repeated = repeat_quad(row_quads + row * row_bytes);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            Ints levels = rows_are_levels ? repeated : columns[v];
            Ints factors = rows_are_levels ? columns[v] : repeated;
            partial[row][v] = opens ? dot_open(sums[row][v], levels, factors)
                                    : dot_next(partial[row][v], levels, factors);
        }
    }
}

INLINE void close_tile(Tile sums, Tile partial, int rows) {
    // A tall tile's partial sums fill the registers, so its 32-bit sums are best left in memory.
    bool is_in_memory = SUMS_IN_16_BITS && rows > 4;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            volatile Ints *in_memory = &sums[row][v];
            if (is_in_memory) *in_memory = dot_close(*in_memory, partial[row][v]);
            if (!is_in_memory) sums[row][v] = dot_close(sums[row][v], partial[row][v]);
        }
    }
}

// Constants that describe one use of `dot_tile`.
typedef struct {
    int rows;
    bool rows_are_levels;  // and the panel holds the factors; otherwise it is the other way round
    int chain_quads;       // how many quads can be added up before they must be widened
    bool prefetches;
    Ahead ahead;  // the one field that need not be constant
} Product;

// A row's quads lie `quad_bytes` apart. `quads` is a multiple of the chain's.
INLINE void dot_tile(Tile sums, Product product, const uint8_t *first_row, Size row_bytes,
                     Size quad_bytes, const uint8_t *panel, Size quads) {
    clear_tile(sums, product.rows);
    for (; quads > 0; quads -= product.chain_quads) {
        Tile partial;
        // Paths with 16-bit sums multiply too slowly to wait for memory, and would only lose time.
        if (product.prefetches && !SUMS_IN_16_BITS) {
            __builtin_prefetch((const void *)product.ahead.address, 0, 2);
        }
        product.ahead.address += product.chain_quads * product.ahead.bytes_a_quad;
        UNROLLED for (int quad = 0; quad < product.chain_quads; quad++) {
            if (product.prefetches) prefetch_after(panel);
            dot_quad(partial, sums, quad == 0, product.rows, first_row, row_bytes, panel,
                     product.rows_are_levels);
            first_row += quad_bytes;
            panel += PANEL_QUAD_BYTES;
        }
        close_tile(sums, partial, product.rows);
    }
}

// Calls `function` with a constant number of rows, so that the compiler unrolls each case.
#define WITH_CONSTANT_ROWS(rows, function, ...)                                 \
    do {                                                                        \
        if ((rows) == 1) function(1, __VA_ARGS__);                              \
        if ((rows) == 2) function(2, __VA_ARGS__);                              \
        if ((rows) == 3) function(3, __VA_ARGS__);                              \
        if ((rows) == 4) function(4, __VA_ARGS__);                              \
        if ((rows) == 5 && TILE_ROWS > 5) function(TILE_ROWS - 1, __VA_ARGS__); \
        if ((rows) == 6 && TILE_ROWS > 5) function(TILE_ROWS, __VA_ARGS__);     \
    } while (0)
_Static_assert(TILE_ROWS == 4 || TILE_ROWS == 6, "WITH_CONSTANT_ROWS lists every height");
