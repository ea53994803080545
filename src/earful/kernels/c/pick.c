// Chooses tokens from one row of logits. `Pick`, in interface.py, describes the rules.
#include "logits.h"

typedef struct {
    Range first, second, listed;
    Range banned;  // within the `banned` of all rows
    double temperature, draw;
    Size count;
} Pick;

typedef struct {
    float *logits;  // overwritten
    Size rows, tokens;
    const Pick *picks;
    const int32_t *banned;
    float *out;  // for each row: `width` tokens, then their log-probabilities
    Size width;
} Picking;

static void ban(float *logits, Size start, Size stop) {
    for (Size at = start; at < stop; at++) logits[at] = -INFINITY;
}

// Returns the range that holds every token still allowed.
static Range apply_rules(float *logits, const Pick *pick, const int32_t *banned) {
    for (Size at = pick->banned.start; at < pick->banned.stop; at++) logits[banned[at]] = -INFINITY;
    if (pick->second.start >= pick->second.stop) return pick->first;
    if (pick->first.start >= pick->first.stop) return pick->second;
    if (log_sum_exp(logits, pick->second) > peak_of(logits, pick->first)) return pick->second;
    ban(logits, pick->first.stop, pick->second.start);
    return (Range){pick->first.start, pick->second.stop};
}

static Size drawn_from(const float *logits, Range range, const Pick *pick) {
    Size drawn = best_of(logits, range);
    float peak = logits[drawn], sharpness = 1 / fmaxf((float)pick->temperature, 1e-6f);
    double left = 0;
    for (Size at = range.start; at < range.stop; at++)
        left += expf((logits[at] - peak) * sharpness);
    left *= pick->draw;
    for (Size at = range.start; at < range.stop; at++) {
        if ((left -= expf((logits[at] - peak) * sharpness)) < 0) return at;
    }
    return drawn;
}

static void pick_for_row(const void *arguments, Size row) {
    const Picking *op = arguments;
    const Pick *pick = &op->picks[row];
    float *logits = op->logits + row * op->tokens;
    float *tokens = op->out + 2 * row * op->width, *logprobs = tokens + op->width;
    memset(tokens, 0, 2 * op->width * sizeof(float));
    Range allowed = apply_rules(logits, pick, op->banned);
    float log_total = log_sum_exp(logits, allowed);
    bool is_listed = pick->listed.start < pick->listed.stop;
    for (Size at = 0; at < pick->count; at++) {
        Size token = is_listed               ? pick->listed.start + at
                     : pick->temperature > 0 ? drawn_from(logits, allowed, pick)
                                             : best_of(logits, allowed);
        tokens[at] = (float)token;
        logprobs[at] = logits[token] - log_total;
        logits[token] = -INFINITY;
    }
}

EXPORT bool pick(Team *team, const void *arguments) {
    const Picking *op = arguments;
    share_out(team, pick_for_row, op, op->rows);
    return true;
}
