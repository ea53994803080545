// Feeds a transducer's best tokens back into it, so that many rounds run with no Python between.
//
// A round is `begin_round`, the network's own operations, and `end_round`.
#include "logits.h"

// Where a row stands: its last token, its next frame, and how many frames it has.
typedef struct {
    int32_t token, frame, frame_count;
} Walker;

typedef struct {
    int32_t token;
    float logprob;
    int32_t duration;
} Choice;

typedef struct {
    Walker *walkers;
    Size rows, width, tokens;
} Walk;

typedef struct {
    Walk walk;
    const void *embedding;
    Size is_float16;
    const float *frames;  // by row and frame
    Size most_frames;
    float *token_rows, *frame_rows;
} Beginning;

typedef struct {
    Walk walk;
    Size blank;
    const int32_t *durations;
    Size duration_count, state_count;
    const float *logits;      // for each row: those of the tokens, then those of the durations
    const float *new_states;  // by state and row
    float *states;
    int32_t *rounds_done;
    Choice *choices;  // this and the next two are by round and row
    float *kept_logits, *kept_states;
} Ending;

static void embed(const Beginning *op, Size token, float *to) {
    Size width = op->walk.width;
    for (Size at = 0, from = token * width; at < width; at += LANES, from += LANES) {
        Floats values = op->is_float16
                            ? load_float16s((const uint16_t *)op->embedding + from, width - at)
                            : load_some((const float *)op->embedding + from, width - at, 0);
        store_some(to + at, width - at, values);
    }
}

// Writes the network's inputs. It ends the program once any row has passed its last frame.
EXPORT bool begin_round(Team *team, const void *arguments) {
    (void)team;
    const Beginning *op = arguments;
    Size width = op->walk.width;
    for (Size row = 0; row < op->walk.rows; row++) {
        Walker walker = op->walk.walkers[row];
        if (walker.frame >= walker.frame_count) return false;
        if (walker.token < 0 || walker.token >= op->walk.tokens) return false;
        const float *frame = op->frames + (row * op->most_frames + walker.frame) * width;
        memcpy(op->frame_rows + row * width, frame, width * sizeof *frame);
        embed(op, walker.token, op->token_rows + row * width);
    }
    return true;
}

static Choice choice_in(const Ending *op, const float *logits) {
    Range tokens = {0, op->walk.tokens}, lengths = {tokens.stop, tokens.stop + op->duration_count};
    Size token = best_of(logits, tokens);
    float logprob = logits[token] - log_sum_exp(logits, tokens);
    return (Choice){token, logprob, op->durations[best_of(logits, lengths) - lengths.start]};
}

// Keeps what the network gave, and moves each row on. A blank leaves its token and its states.
EXPORT bool end_round(Team *team, const void *arguments) {
    (void)team;
    const Ending *op = arguments;
    Size rows = op->walk.rows, width = op->walk.width, tokens = op->walk.tokens;
    for (Size row = 0, step = (*op->rounds_done)++ * rows; row < rows; row++, step++) {
        const float *logits = op->logits + row * (tokens + op->duration_count);
        memcpy(op->kept_logits + step * tokens, logits, tokens * sizeof *logits);
        Choice choice = op->choices[step] = choice_in(op, logits);
        bool is_blank = choice.token == op->blank;
        Walker *walker = &op->walk.walkers[row];
        walker->frame += is_blank && choice.duration == 0 ? 1 : choice.duration;
        if (!is_blank) walker->token = choice.token;
        for (Size state = 0; state < op->state_count; state++) {
            Size at = (state * rows + row) * width, bytes = width * sizeof(float);
            float *kept = op->kept_states + (step * op->state_count + state) * width;
            memcpy(kept, op->new_states + at, bytes);
            if (!is_blank) memcpy(op->states + at, kept, bytes);
        }
    }
    return true;
}
