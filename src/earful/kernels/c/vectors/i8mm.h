// 64-bit Arm with i8mm, which multiplies two rows of 8 bytes by two columns at once.
// Its sums are those of neon.h, so the two paths give the same bits.
#include "neon.h"

#define MATRIX_ROWS 12
#define ROW_PAIRS (MATRIX_ROWS / 2)
#define EACH _Pragma("GCC unroll 8") for

// Multiplies the rows by two of the panel's vectors. Their sums fill 24 of the 32 registers.
INLINE void dot_half(Ints sums[][TILE_VECTORS], const int8_t *rows[MATRIX_ROWS], int64_t depth,
                     const int32_t *panel, int first_vector) {
    int32x4_t blocks[ROW_PAIRS][4] = {0};
    panel += first_vector * LANES;
    for (int64_t at = 0; at < depth; at += 8, panel += 2 * TILE_VECTORS * LANES) {
        int8x16_t column_pairs[4];  // the panel has 4 bytes of a column together, and these have 8
        EACH(int v = 0; v < 2; v++) {
            int32x4_t early = vld1q_s32(panel + v * LANES);
            int32x4_t late = vld1q_s32(panel + (TILE_VECTORS + v) * LANES);
            column_pairs[2 * v] = (int8x16_t)vzip1q_s32(early, late);
            column_pairs[2 * v + 1] = (int8x16_t)vzip2q_s32(early, late);
        }
        EACH(int pair = 0; pair < ROW_PAIRS; pair++) {
            int8x16_t both =
                vcombine_s8(vld1_s8(rows[2 * pair] + at), vld1_s8(rows[2 * pair + 1] + at));
            EACH(int c = 0; c < 4; c++) {
                blocks[pair][c] = vmmlaq_s32(blocks[pair][c], both, column_pairs[c]);
            }
        }
    }
    EACH(int pair = 0; pair < ROW_PAIRS; pair++) {
        EACH(int v = 0; v < 2; v++) {
            int64x2_t left = (int64x2_t)blocks[pair][2 * v];
            int64x2_t right = (int64x2_t)blocks[pair][2 * v + 1];
            sums[2 * pair][first_vector + v] = (Ints)vzip1q_s64(left, right);
            sums[2 * pair + 1][first_vector + v] = (Ints)vzip2q_s64(left, right);
        }
    }
}

// Multiplies up to MATRIX_ROWS rows of levels by a panel. `sums` has room for MATRIX_ROWS.
INLINE void dot_matrix(Ints sums[][TILE_VECTORS], int rows, const uint8_t *levels, int64_t depth,
                       const uint8_t *panel) {
    const int8_t *starts[MATRIX_ROWS];
    for (int row = 0; row < MATRIX_ROWS; row++) {  // spare rows repeat the last
        starts[row] = (const int8_t *)levels + (row < rows ? row : rows - 1) * depth;
    }
    for (int v = 0; v < TILE_VECTORS; v += 2) {
        dot_half(sums, starts, depth, (const int32_t *)panel, v);
    }
}
