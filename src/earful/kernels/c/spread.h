// A few channels are far larger than the rest, and would make the step of 8 bits coarse for all.
// The Hadamard transform spreads each of them over a whole block. Done twice, it only multiplies
// the block by its size.
#pragma once

#include "vectors.h"

// These must match packing.py. The narrow block is for a layer with no more inputs than that.
#define SPREAD_BLOCK 128
#define NARROW_SPREAD_BLOCK 64

// Replaces each pair of lanes that are `distance` apart by their sum and their difference.
INLINE Floats mixed_lanes(Floats values, int distance) {
    Floats signs;
    UNROLLED for (int lane = 0; lane < LANES; lane++) signs[lane] = lane & distance ? -1 : 1;
    return multiply_add(values, signs, partners_of(values, distance));
}

// `size` must be a constant.
INLINE void spread(const float *from, int size, Floats *block) {
    UNROLLED for (int v = 0; v < size / LANES; v++) {
        block[v] = load(from + v * LANES);
        UNROLLED for (int distance = 1; distance < LANES; distance *= 2) {
            block[v] = mixed_lanes(block[v], distance);
        }
    }
    UNROLLED for (int distance = 1; distance < size / LANES; distance *= 2) {
        UNROLLED for (int v = 0; v < size / LANES; v++) {
            if (v & distance) continue;
            Floats first = block[v], second = block[v + distance];
            block[v] = first + second;
            block[v + distance] = first - second;
        }
    }
}
