// Puts a window's states into one row of a memory.
#include "memory.h"

#define LEAST_VARIANCE 1e-8f

typedef struct {
    Memory memory;
    Size row, positions;
    const float *states, *log_weights;
} Fill;

// A channel is divided by the root of its deviation, and the queries are multiplied by it. So the
// two share the burden of a channel that varies much.
static void measure_channels(const void *arguments, Size index) {
    const Fill *fill = arguments;
    States to = states_of(&fill->memory, fill->row);
    Size start = index * SPREAD_BLOCK;
    Floats sums[SPREAD_BLOCK / LANES] = {0}, squares[SPREAD_BLOCK / LANES] = {0};
    for (Size position = 0; position < fill->positions; position++) {
        for (int v = 0; v < SPREAD_BLOCK / LANES; v++) {
            Size at = start + v * LANES;
            // Taking the first position away keeps a large mean from swamping the variance.
            Floats own = channels_in(fill->states + position * to.width, to.width, at) -
                         channels_in(fill->states, to.width, at);
            sums[v] += own;
            squares[v] = multiply_add(own, own, squares[v]);
        }
    }
    for (int v = 0; v < SPREAD_BLOCK / LANES; v++) {
        Size at = start + v * LANES;
        Floats means = sums[v] / (float)fill->positions;
        Floats variances = squares[v] / (float)fill->positions - means * means;
        variances = larger(all(LEAST_VARIANCE), variances);
        store(to.means + at, means + channels_in(fill->states, to.width, at));
        for (int lane = 0; lane < LANES; lane++)
            to.scales[at + lane] = sqrtf(sqrtf(variances[lane]));
    }
}

// Gives the position's factors, still as floats. A position past the end has no weight.
static void round_position(const Fill *fill, const States *to, Size position, float *factors) {
    const float *from = fill->states + least(position, fill->positions - 1) * to->width;
    for (Size at = 0; at < to->depth; at += LANES) {
        Floats centred = channels_in(from, to->width, at) - load(to->means + at);
        store(factors + at, centred / load(to->scales + at));
    }
    float step = spread_for_rounding(factors, to->depth, 127);
    Floats sums = {0};
    for (Size at = 0; at < to->depth; at += LANES) {
        Floats own = rounded(load(factors + at) * (1 / step));
        store(factors + at, own);
        sums += own;
    }
    to->steps[position] = step;
    to->factor_sums[position] = sum_of(sums);
    float log_weight = position < fill->positions ? fill->log_weights[position] : NO_SCORE;
    to->log_weights[position] = log_weight > NO_SCORE ? log_weight : NO_SCORE;
}

static void round_block(const void *arguments, Size index) {
    const Fill *fill = arguments;
    States to = states_of(&fill->memory, fill->row);
    for (Size first = index * BLOCK_POSITIONS; first < (index + 1) * BLOCK_POSITIONS; first += 4) {
        ALIGNED float factors[4][MAX_STATE_WIDTH];
        for (int member = 0; member < 4; member++) {
            round_position(fill, &to, first + member, factors[member]);
        }
        for (Size at = 0; at < to.depth; at += LANES) {
            Floats quad[4];
            UNROLLED for (int member = 0; member < 4; member++) {
                quad[member] = load(factors[member] + at);
            }
            store_quads(quads_at(&to, first, at), rounded_quads(quad));
        }
    }
}

EXPORT bool memory_fill(Team *team, const void *arguments) {
    const Fill *fill = arguments;
    fill->memory.lengths[fill->row] = (int32_t)fill->positions;
    share_out(team, measure_channels, fill, steps_in(fill->memory.width, SPREAD_BLOCK));
    share_out(team, round_block, fill, steps_in(fill->positions, BLOCK_POSITIONS));
    return true;
}
