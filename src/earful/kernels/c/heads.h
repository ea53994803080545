// Rounding the keys and values of one attention head, for the encoder and for the caches.
#pragma once

#include "dots.h"
#include "kernels.h"

#define MAX_HEAD_VECTORS (MAX_HEAD_WIDTH / LANES)

// One head's channels at every position, inside a wider matrix.
typedef struct {
    const float *first;
    Size stride, width;
} Head;

INLINE Floats channels_of(Head head, Size position, Size channel) {
    return channels_in(head.first + position * head.stride, head.width, channel);
}

// Fills `depth` channels. Centred values lose less to rounding. Softmax ignores a shift of all
// keys, and a shift of all values is added back to the result.
INLINE void find_means(Head head, Size positions, Size depth, float *means) {
    memset(means, 0, depth * sizeof(float));
    for (Size position = 0; position < positions; position++) {
        for (Size at = 0; at < depth; at += LANES) {
            store(means + at, load(means + at) + channels_of(head, position, at));
        }
    }
    for (Size at = 0; at < depth; at += LANES)
        store(means + at, load(means + at) / (float)positions);
}

// Rounds one position's channels to `depth` levels around MIDDLE_LEVEL, and returns their step.
INLINE float round_position(Head head, Size position, const float *means, Size depth,
                            uint8_t *levels) {
    Floats centred[MAX_HEAD_VECTORS], peaks = all(1e-30f), checksum = {0};
    for (Size at = 0; at < depth; at += LANES) {
        Floats values = centred[at / LANES] = channels_of(head, position, at) - load(means + at);
        peaks = larger(peaks, magnitude(values));
        checksum += values;
    }
    // Levels cannot hold what is not a number, so the step carries it on to the result.
    float step = largest_of(peaks) / 127 + 0 * sum_of(checksum);
    for (Size at = 0; at < depth; at += LANES) {
        Floats values = multiply_add(centred[at / LANES], all(1 / step), all(MIDDLE_LEVEL));
        store_rounded_bytes(levels + at, values);
    }
    return step;
}
