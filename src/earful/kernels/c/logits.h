// What the operations that choose tokens need to know about a row of logits.
#pragma once

#include "kernels.h"

typedef struct {
    Size start, stop;
} Range;

static inline float peak_of(const float *logits, Range range) {
    return largest_in(logits + range.start, range.stop - range.start);
}

static inline float log_sum_exp(const float *logits, Range range) {
    float peak = fmaxf(peak_of(logits, range), NO_SCORE);
    Floats sums = {0};
    for (Size at = range.start; at < range.stop; at += LANES) {
        Floats exponents = (load_some(logits + at, range.stop - at, -INFINITY) - peak) * LOG2_E;
        sums += power_of_two(larger(all(-60), exponents), false);  // tinier floats would be slow
    }
    return peak + logf(sum_of(sums));
}

static inline Size best_of(const float *logits, Range range) {
    float peak = peak_of(logits, range);
    Size best = range.start;
    while (best + 1 < range.stop && logits[best] != peak) best++;
    return best;
}
