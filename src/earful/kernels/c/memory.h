// An encoder's states in 8 bits, for every row of a decoder's batch.
//
// Each channel is centred and scaled for its window. Each position is then spread, and rounded
// with a step of its own.
#pragma once

#include "dots.h"
#include "kernels.h"
#include "spread.h"

#define BLOCK_POSITIONS 64
#define STRIP_POSITIONS (4 * TILE_VECTORS)

// The arrays' shapes are in `NativeMemory`, in memory.py.
typedef struct {
    Size rows, width;
    Size slots;  // positions in a row, padded to whole blocks
    uint8_t *factors;
    float *by_position, *by_channel;
    int32_t *lengths;
} Memory;

typedef struct {
    Size width, depth;  // depth is the width, padded to whole blocks of the spreading
    // Each strip of positions has a panel for every PANEL channels. A quad has four positions.
    uint8_t *factors;
    float *steps, *factor_sums, *log_weights;  // for each position
    float *means, *scales;                     // for each channel
} States;

INLINE States states_of(const Memory *memory, Size row) {
    Size depth = padded(memory->width, SPREAD_BLOCK), slots = memory->slots;
    float *by_position = memory->by_position + 3 * row * slots;
    float *by_channel = memory->by_channel + 2 * row * depth;
    return (States){
        .width = memory->width,
        .depth = depth,
        .factors = memory->factors + row * slots * depth,
        .steps = by_position,
        .factor_sums = by_position + slots,
        .log_weights = by_position + 2 * slots,
        .means = by_channel,
        .scales = by_channel + depth,
    };
}

// The quads of the four positions from `position` on, for the channels from `channel` on.
INLINE uint8_t *quads_at(const States *states, Size position, Size channel) {
    Size in_strip = position % STRIP_POSITIONS, in_panel = channel % PANEL;
    return states->factors + (position - in_strip) * states->depth +
           (channel - in_panel) * STRIP_POSITIONS + in_strip * PANEL + 4 * in_panel;
}

// Spreads the values in place. Returns the step at which the largest is `peak` steps from zero.
INLINE float spread_for_rounding(float *values, Size depth, float peak) {
    Floats peaks = all(1e-30f), checksum = {0};
    for (Size start = 0; start < depth; start += SPREAD_BLOCK) {
        Floats block[SPREAD_BLOCK / LANES];
        spread(values + start, SPREAD_BLOCK, block);
        checksum += block[0];
        UNROLLED for (int v = 0; v < SPREAD_BLOCK / LANES; v++) {
            peaks = larger(peaks, magnitude(block[v]));
            store(values + start + v * LANES, block[v]);
        }
    }
    // Bytes cannot hold what is not a number, so the step carries it on to the result.
    return largest_of(peaks) / peak + 0 * sum_of(checksum);
}
