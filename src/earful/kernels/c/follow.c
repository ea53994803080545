// Feeds a transducer's best tokens back into it, so that many rounds run with no Python between.
//
// Each round ends with `choose_best`, one `keep_state` for each of its states, and `move_on`.
#include "logits.h"

typedef struct {
    float token, logprob, duration;  // floats hold these integers exactly
} Step;

typedef struct {
    const float *logits;  // for each row: those of the tokens, then those of the durations
    Size rows, tokens;
    const int32_t *durations;
    Size duration_count;
    int32_t *round;
    Step *steps;  // by round and row
    float *kept_logits;
} Choosing;

typedef struct {
    const int32_t *round;  // the next one
    const Step *steps;
    Size rows, blank, width;
} Walk;

typedef struct {
    Walk walk;
    const float *new_state;
    float *state, *kept_states;  // the second is by round, row and state
    Size index, count;           // among the states
} Keeping;

typedef struct {
    Walk walk;
    const void *embedding;
    Size is_float16;
    const float *coming_frames;  // those of one row after another
    int32_t *places;             // of the rows among them
    const int32_t *stops;
    float *token_rows, *frame_rows;
} Moving;

EXPORT bool choose_best(Team *team, const void *arguments) {
    (void)team;
    const Choosing *op = arguments;
    Size width = op->tokens + op->duration_count, first = (*op->round)++ * op->rows;
    memcpy(op->kept_logits + first * width, op->logits, op->rows * width * sizeof(float));
    for (Size row = 0; row < op->rows; row++) {
        const float *logits = op->logits + row * width;
        Range tokens = {0, op->tokens};
        Size token = best_of(logits, tokens);
        op->steps[first + row] = (Step){
            token,
            logits[token] - log_sum_exp(logits, tokens),
            op->durations[best_of(logits, (Range){op->tokens, width}) - op->tokens],
        };
    }
    return true;
}

INLINE Size last_step(Walk walk, Size row) { return (*walk.round - 1) * walk.rows + row; }

// A blank leaves a row's state as it was.
EXPORT bool keep_state(Team *team, const void *arguments) {
    (void)team;
    const Keeping *op = arguments;
    Size width = op->walk.width;
    for (Size row = 0; row < op->walk.rows; row++) {
        Size step = last_step(op->walk, row);
        const float *own = op->new_state + row * width;
        memcpy(op->kept_states + (step * op->count + op->index) * width, own, width * sizeof *own);
        if (op->walk.steps[step].token == op->walk.blank) continue;
        memcpy(op->state + row * width, own, width * sizeof *own);
    }
    return true;
}

static float embedded(const Moving *op, Size at) {
    if (!op->is_float16) return ((const float *)op->embedding)[at];
    uint32_t half = ((const uint16_t *)op->embedding)[at], bits = (half & 0x7fff) << 13;
    float size;
    memcpy(&size, &bits, sizeof size);
    return size * (half & 0x8000 ? -0x1p112f : 0x1p112f);  // the exponents' biases differ
}

// Writes the next round's inputs. It ends the program once any row has passed its last frame.
EXPORT bool move_on(Team *team, const void *arguments) {
    (void)team;
    const Moving *op = arguments;
    Size width = op->walk.width;
    for (Size row = 0; row < op->walk.rows; row++) {
        Step step = op->walk.steps[last_step(op->walk, row)];
        bool is_blank = step.token == op->walk.blank;
        Size place = op->places[row] += is_blank && step.duration == 0 ? 1 : (Size)step.duration;
        if (place >= op->stops[row]) return false;
        memcpy(op->frame_rows + row * width, op->coming_frames + place * width,
               width * sizeof(float));
        for (Size at = 0; at < width && !is_blank; at++) {
            op->token_rows[row * width + at] = embedded(op, (Size)step.token * width + at);
        }
    }
    return true;
}
