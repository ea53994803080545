// Computes the largest outputs of an 8-bit product again, from weights in float16.
//
// Only a few tokens are ever likely, so this takes nearly all the rounding error out of a
// distribution over a vocabulary, for a tiny share of the work.
#include "linear.h"

#define MARGIN 6          // a logit this far below the best has a 400th of its probability
#define MOST_OUTPUTS 512  // in a flat distribution, the margin shrinks until no more are left

// Lists the outputs that reach `floor`. Returns -1 if there are too many.
static Size find_above(const float *out, Size outputs, float floor, Size found[MOST_OUTPUTS]) {
    Size count = 0;
    for (Size start = 0; start < outputs; start += 16 * LANES) {
        Size stop = least(outputs, start + 16 * LANES);
        if (largest_in(out + start, stop - start) < floor) continue;
        for (Size at = start; at < stop; at++) {
            if (!(out[at] >= floor)) continue;
            if (count == MOST_OUTPUTS) return -1;
            found[count++] = at;
        }
    }
    return count;
}

static void rescore_row(const void *arguments, Size row) {
    const Linear *layer = arguments;
    ALIGNED float x[MAX_WIDTH], *out = layer->out + row * layer->outputs;
    read_row(layer, row, x);
    float best = largest_in(out, layer->outputs);
    Size found[MOST_OUTPUTS], count = -1;
    for (int margin = MARGIN; margin > 0 && count < 0; margin--) {
        count = find_above(out, layer->outputs, best - margin, found);
    }
    for (Size index = 0; index < count; index++) {
        const uint8_t *weights = layer->panels + 2 * found[index] * layer->depth;
        Floats sums = {0};
        for (Size at = 0; at < layer->depth; at += LANES) {
            sums = multiply_add(load(x + at), load_float16s(weights + 2 * at, LANES), sums);
        }
        out[found[index]] = sum_of(sums) + layer->bias[found[index]];
    }
}

// `panels` holds one plain row of weights for each output, and `out` the 8-bit product.
EXPORT bool rescore(Team *team, const void *arguments) {
    share_out(team, rescore_row, arguments, ((const Linear *)arguments)->rows);
    return true;
}
