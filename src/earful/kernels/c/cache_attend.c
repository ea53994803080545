// A decoder step's attention: each token's query against its own row of a cache.
//
// The speed of memory is the limit here, so there is time for more precision. The query, and later
// the softmax weights, are each split into a coarse and a fine row of factors.
#include "cache.h"

#define FINE_STEPS (2 * FACTOR_PEAK)  // in one coarse step

typedef struct {
    int32_t row, position;
} Place;

typedef struct {
    Cache cache;
    const float *packed;  // for each token: its queries, then in `cache_extend` its keys and values
    const Place *places;
    Size tokens;
    float *out;
} Attend;

typedef struct {
    ALIGNED uint8_t factors[2][MAX_SLOTS];  // coarse and fine
    float step;                             // of the fine row
    int32_t middle_sums[2];                 // what MIDDLE_LEVEL adds to a product with each row
} Split;

// `count` is a multiple of LANES.
INLINE void split_values(const float *values, Size count, Split *split) {
    Floats peaks = all(1e-30f), coarse_sums = {0}, fine_sums = {0};
    for (Size at = 0; at < count; at += LANES) peaks = larger(peaks, magnitude(load(values + at)));
    float coarse_step = largest_of(peaks) / FACTOR_PEAK;
    for (Size at = 0; at < count; at += LANES) {
        Floats exact = load(values + at) * (1 / coarse_step), coarse = rounded(exact);
        Floats fine = rounded((exact - coarse) * FINE_STEPS);
        store_rounded_bytes(split->factors[0] + at, coarse);
        store_rounded_bytes(split->factors[1] + at, fine);
        coarse_sums += coarse;
        fine_sums += fine;
    }
    float sums[2] = {sum_of(coarse_sums), sum_of(fine_sums)};
    bool is_number = !isnan(sums[0] + sums[1]);
    split->step = is_number ? coarse_step / FINE_STEPS : NAN;
    for (int row = 0; row < 2; row++) {
        split->middle_sums[row] = is_number ? (int32_t)sums[row] * MIDDLE_LEVEL : 0;
    }
}

INLINE void multiply_split(const Split *split, const uint8_t *panel, Size quads, float *products) {
    Tile sums;
    Product product = {.rows = 2, .rows_are_levels = false, .chain_quads = 1, .prefetches = true};
    dot_tile(sums, product, split->factors[0], MAX_SLOTS, 4, panel, quads);
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
        Floats coarse = to_floats(sums[0][v] - split->middle_sums[0]);
        Floats fine = to_floats(sums[1][v] - split->middle_sums[1]);
        store(products + v * LANES, multiply_add(coarse, all(FINE_STEPS), fine) * split->step);
    }
}

// Scores whole panels of keys, without their log weights.
static void score_keys(const CachedHead *cached, const float *query, Size length, float *scores) {
    ALIGNED float scaled[MAX_HEAD_WIDTH];
    Head own = {query, 0, cached->width};
    for (Size at = 0; at < cached->depth; at += LANES) {
        store(scaled + at, channels_of(own, 0, at) / sqrtf(cached->width));
    }
    Split split;
    split_values(scaled, cached->depth, &split);
    for (Size start = 0; start < length; start += PANEL) {
        const uint8_t *panel = cached->keys + start * cached->depth;
        multiply_split(&split, panel, cached->depth / 4, scores + start);
        for (Size at = start; at < start + PANEL; at += LANES) {
            store(scores + at, load(scores + at) * load(cached->key_steps + at));
        }
    }
}

// Slots past `length` may hold anything, since an earlier window used the row.
static void attend(const CachedHead *cached, const float *query, Size length, float *out) {
    ALIGNED float weights[MAX_SLOTS];
    score_keys(cached, query, length, weights);
    Floats peaks = all(NO_SCORE), totals = {0};
    for (Size at = 0; at < length; at += LANES) {
        Floats scores = load_some(weights + at, length - at, NO_SCORE) +
                        load_some(cached->log_weights + at, length - at, 0);
        store(weights + at, scores);
        peaks = larger(peaks, scores);
    }
    float peak = largest_of(peaks);
    for (Size at = 0; at < length; at += LANES) {
        // Smaller weights count for nothing, and tinier floats would be slow.
        Floats shares = power_of_two(larger(all(-40), (load(weights + at) - peak) * LOG2_E), false);
        totals += shares;
        store(weights + at, shares * load_some(cached->value_steps + at, length - at, 0));
    }
    Split split;
    split_values(weights, padded(length, LANES), &split);
    split.step /= sum_of(totals);
    for (Size start = 0; start < cached->depth; start += PANEL) {
        ALIGNED float mixed[PANEL];
        multiply_split(&split, cached->values + start * cached->slots, steps_in(length, 4), mixed);
        for (Size at = start; at < least(cached->width, start + PANEL); at++) {
            out[at] = mixed[at - start] + cached->value_means[at];
        }
    }
}

static void attend_to_filled(const void *arguments, Size index) {
    const Attend *op = arguments;
    Size head = index / op->tokens, token = index % op->tokens, row = op->places[token].row;
    CachedHead cached = cached_head(&op->cache, row, head);
    Size at = (token * op->cache.heads + head) * cached.width;
    attend(&cached, op->packed + at, op->cache.lengths[row], op->out + at);
}

// Neighbouring slots share words of memory, so one task takes all of a head's tokens.
static void extend_head(const void *arguments, Size head) {
    static const float no_means[MAX_HEAD_WIDTH];
    const Attend *op = arguments;
    Size head_width = op->cache.head_width, width = op->cache.heads * head_width;
    const float *queries = op->packed + head * head_width;
    Head keys = {queries + width, 3 * width, head_width};
    Head values = {queries + 2 * width, 3 * width, head_width};
    for (Size token = 0; token < op->tokens; token++) {
        Place place = op->places[token];
        CachedHead cached = cached_head(&op->cache, place.row, head);
        store_slot(&cached, place.position, keys, values, token, no_means);
        float *out = op->out + token * width + head * head_width;
        attend(&cached, queries + token * 3 * width, place.position + 1, out);
    }
}

static bool are_inside(const Attend *op, Size positions) {
    for (const Place *place = op->places; place < op->places + op->tokens; place++) {
        if (place->row < 0 || place->row >= op->cache.rows) return false;
        if (place->position < 0 || place->position >= positions) return false;
    }
    return true;
}

// Each token attends to all that `cache_fill` put in its row.
EXPORT bool cache_attend(Team *team, const void *arguments) {
    const Attend *op = arguments;
    if (!are_inside(op, INT32_MAX)) return false;
    share_out(team, attend_to_filled, op, op->cache.heads * op->tokens);
    return true;
}

// Each token adds its key and value at its position, and attends to that and the earlier ones.
EXPORT bool cache_extend(Team *team, const void *arguments) {
    const Attend *op = arguments;
    if (!are_inside(op, op->cache.slots)) return false;
    share_out(team, extend_head, op, op->cache.heads);
    return true;
}

typedef struct {
    Attend attend;
    Size head, positions;
    float *queries;  // by row and position
} Keep;

// Keeps the queries of one head for `cache_scores`.
EXPORT bool cache_keep_queries(Team *team, const void *arguments) {
    (void)team;
    const Keep *keep = arguments;
    const Attend *op = &keep->attend;
    if (!are_inside(op, keep->positions)) return false;
    Size width = op->cache.head_width;
    for (Size token = 0; token < op->tokens; token++) {
        Place place = op->places[token];
        memcpy(keep->queries + (place.row * keep->positions + place.position) * width,
               op->packed + (token * op->cache.heads + keep->head) * width, width * sizeof(float));
    }
    return true;
}

typedef struct {
    Cache cache;
    Size row, head;
    const float *queries;
    Size tokens, length;
    float *out;
} Scores;

// One head's scores before softmax, for the first `length` keys of a row.
EXPORT bool cache_scores(Team *team, const void *arguments) {
    (void)team;
    const Scores *op = arguments;
    CachedHead cached = cached_head(&op->cache, op->row, op->head);
    for (Size token = 0; token < op->tokens; token++) {
        ALIGNED float scores[MAX_SLOTS];
        score_keys(&cached, op->queries + token * cached.width, op->length, scores);
        memcpy(op->out + token * op->length, scores, op->length * sizeof(float));
    }
    return true;
}
