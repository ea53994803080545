// x86 with AVX-512 and AMX, a matrix unit that multiplies 16 rows of 64 bytes at once.
// Its sums are those of avx512.h, so the two paths give the same bits.
#include <stdbool.h>

#include "avx512.h"

#define MATRIX_ROWS 32

#ifdef EMULATED
// Tests run the code around the unit on CPUs that lack it.
static inline void dot_matrix(Ints sums[][TILE_VECTORS], int rows, const uint8_t *levels,
                              int64_t depth, const uint8_t *panel) {
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < TILE_VECTORS * LANES; column++) {
            int32_t sum = 0;
            for (int64_t at = 0; at < depth; at++) {
                int8_t factor = panel[(at / 4 * TILE_VECTORS * LANES + column) * 4 + at % 4];
                sum += levels[row * depth + at] * factor;
            }
            sums[row][column / LANES][column % LANES] = sum;
        }
    }
}
#else
#define REGISTER_ROWS 16
#define REGISTER_ROW_BYTES 64

// The instructions need the registers' numbers as literals.
#define UPPER_LEFT 0
#define UPPER_RIGHT 1
#define LOWER_LEFT 2
#define LOWER_RIGHT 3
#define UPPER_LEVELS 4
#define LOWER_LEVELS 5
#define LEFT_FACTORS 6
#define RIGHT_FACTORS 7

// Gives the registers exactly as many rows as there are, so that none is read past the end.
INLINE void shape_registers(int upper, int lower) {
    _Alignas(64) struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1,
                .rows = {upper, upper, lower, lower, upper, lower, REGISTER_ROWS, REGISTER_ROWS}};
    for (int at = 0; at < 8; at++) shapes.row_bytes[at] = shapes.rows[at] ? REGISTER_ROW_BYTES : 0;
    _tile_loadconfig(&shapes);
}

// A register cannot be loaded until its last product is done, so its next rows must wait in the
// nearest cache. The panel's left half also brings its right half from memory, for the next pass.
INLINE void prefetch_factors(uintptr_t first, int64_t stride, bool is_left_half) {
#pragma GCC unroll 16
    for (int row = 0; row < REGISTER_ROWS; row++) {
        const Ints *vectors = (const Ints *)(first + row * stride);
        __builtin_prefetch(vectors);
        __builtin_prefetch(vectors + 1);
        if (is_left_half) __builtin_prefetch(vectors + 2, 0, 2);
        if (is_left_half) __builtin_prefetch(vectors + 3, 0, 2);
    }
}

// Multiplies up to MATRIX_ROWS rows of levels by a panel. `depth` is a multiple of 64.
INLINE void dot_matrix(Ints sums[][TILE_VECTORS], int rows, const uint8_t *levels, int64_t depth,
                       const uint8_t *panel) {
    bool has_lower = rows > REGISTER_ROWS;
    int64_t stride = sizeof sums[0];  // of the sums, and also of the panel's quads
    shape_registers(has_lower ? REGISTER_ROWS : rows, has_lower ? rows - REGISTER_ROWS : 0);
    for (int v = 0; v < TILE_VECTORS; v += 2) {
        _tile_zero(UPPER_LEFT);
        _tile_zero(UPPER_RIGHT);
        if (has_lower) _tile_zero(LOWER_LEFT);
        if (has_lower) _tile_zero(LOWER_RIGHT);
        for (int64_t at = 0; at < depth; at += REGISTER_ROW_BYTES) {
            const uint8_t *factors = panel + at / 4 * stride + v * sizeof(Ints);
            prefetch_factors((uintptr_t)factors + REGISTER_ROWS * stride, stride, v == 0);
            _tile_loadd(UPPER_LEVELS, levels + at, depth);
            _tile_loadd(LEFT_FACTORS, factors, stride);
            _tile_dpbusd(UPPER_LEFT, UPPER_LEVELS, LEFT_FACTORS);
            _tile_loadd(RIGHT_FACTORS, factors + sizeof(Ints), stride);
            _tile_dpbusd(UPPER_RIGHT, UPPER_LEVELS, RIGHT_FACTORS);
            if (!has_lower) continue;
            _tile_loadd(LOWER_LEVELS, levels + REGISTER_ROWS * depth + at, depth);
            _tile_dpbusd(LOWER_LEFT, LOWER_LEVELS, LEFT_FACTORS);
            _tile_dpbusd(LOWER_RIGHT, LOWER_LEVELS, RIGHT_FACTORS);
        }
        _tile_stored(UPPER_LEFT, &sums[0][v], stride);
        _tile_stored(UPPER_RIGHT, &sums[0][v + 1], stride);
        if (has_lower) _tile_stored(LOWER_LEFT, &sums[REGISTER_ROWS][v], stride);
        if (has_lower) _tile_stored(LOWER_RIGHT, &sums[REGISTER_ROWS][v + 1], stride);
    }
    _tile_release();  // or the system would save 8 KB of registers at every switch of threads
}
#endif
