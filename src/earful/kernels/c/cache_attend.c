// A decoder step's attention: each token's query against its own row of a cache.
//
// The speed of memory is the limit here, so there is time for more precision. The query, and later
// the softmax weights, are each split into a coarse and a fine row of factors.
#include "cache.h"

#define FINE_STEPS (2 * FACTOR_PEAK)  // in one coarse step
#define QUERIES_PER_TASK 32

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

// Scores whole panels of keys from `from` on, without their log weights.
static void score_keys(const CachedHead *cached, const float *query, Size from, Size length,
                       float *scores) {
    ALIGNED float scaled[MAX_HEAD_WIDTH];
    Head own = {query, 0, cached->width};
    for (Size at = 0; at < cached->depth; at += LANES) {
        store(scaled + at, channels_of(own, 0, at) / sqrtf(cached->width));
    }
    Split split;
    split_values(scaled, cached->depth, &split);
    for (Size start = from; start < length; start += PANEL) {
        const uint8_t *panel = cached->keys + start * cached->depth;
        multiply_split(&split, panel, cached->depth / 4, scores + start);
        for (Size at = start; at < start + PANEL; at += LANES) {
            store(scores + at, load(scores + at) * load(cached->key_steps + at));
        }
    }
}

// Attends to the slots from `first` up to `length`. Later ones may hold anything, since an earlier
// window used the row.
static void attend(const CachedHead *cached, const float *query, Size first, Size length,
                   float *out) {
    ALIGNED float weights[MAX_SLOTS];
    Size from = first / PANEL * PANEL;
    score_keys(cached, query, from, length, weights);
    for (Size at = from; at < first; at++) weights[at] = NO_SCORE;
    Floats peaks = all(NO_SCORE), totals = {0};
    for (Size at = from; at < length; at += LANES) {
        Floats scores = load_some(weights + at, length - at, NO_SCORE) +
                        load_some(cached->log_weights + at, length - at, 0);
        store(weights + at, scores);
        peaks = larger(peaks, scores);
    }
    float peak = largest_of(peaks);
    for (Size at = from; at < length; at += LANES) {
        // Smaller weights count for nothing, and tinier floats would be slow.
        Floats shares = power_of_two(larger(all(-40), (load(weights + at) - peak) * LOG2_E), false);
        totals += shares;
        store(weights + at, shares * load_some(cached->value_steps + at, length - at, 0));
    }
    Split split;
    split_values(weights + from, padded(length - from, LANES), &split);
    split.step /= sum_of(totals);
    for (Size start = 0; start < cached->depth; start += PANEL) {
        ALIGNED float mixed[PANEL];
        const uint8_t *panel = cached->values + start * cached->slots + from * PANEL;
        multiply_split(&split, panel, steps_in(length - from, 4), mixed);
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
    attend(&cached, op->packed + at, 0, op->cache.lengths[row], op->out + at);
}

typedef struct {
    Attend attend;
    Size group;  // how many heads of queries share a head of the cache
    Size reach;  // how many positions a token sees, with its own
} Extend;

// Neighbouring slots share words of memory, so one task takes all of a head's tokens.
static void store_head(const void *arguments, Size head) {
    static const float no_means[MAX_HEAD_WIDTH];
    const Extend *extension = arguments;
    const Attend *op = &extension->attend;
    Size head_width = op->cache.head_width, width = op->cache.heads * head_width;
    Size stride = (extension->group + 2) * width;
    Head keys = {op->packed + extension->group * width + head * head_width, stride, head_width};
    Head values = {keys.first + width, stride, head_width};
    for (Size token = 0; token < op->tokens; token++) {
        CachedHead cached = cached_head(&op->cache, op->places[token].row, head);
        store_slot(&cached, op->places[token].position, keys, values, token, no_means);
    }
}

// A task's queries all read one head of the cache, which so stays near the core.
static void attend_to_extended(const void *arguments, Size index) {
    const Extend *extension = arguments;
    const Attend *op = &extension->attend;
    Size group = extension->group, width = op->cache.heads * op->cache.head_width;
    Size queries = op->tokens * group, blocks = steps_in(queries, QUERIES_PER_TASK);
    Size head = index / blocks, start = index % blocks * QUERIES_PER_TASK;
    for (Size query = start; query < least(queries, start + QUERIES_PER_TASK); query++) {
        Size token = query / group, length = op->places[token].position + 1;
        CachedHead cached = cached_head(&op->cache, op->places[token].row, head);
        Size column = (head * group + query % group) * cached.width;
        attend(&cached, op->packed + token * (group + 2) * width + column,
               length - least(length, extension->reach), length,
               op->out + token * group * width + column);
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
    const Extend *extension = arguments;
    const Attend *op = &extension->attend;
    if (!are_inside(op, op->cache.slots)) return false;
    share_out(team, store_head, extension, op->cache.heads);
    Size blocks = steps_in(op->tokens * extension->group, QUERIES_PER_TASK);
    share_out(team, attend_to_extended, extension, op->cache.heads * blocks);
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
        score_keys(&cached, op->queries + token * cached.width, 0, op->length, scores);
        memcpy(op->out + token * op->length, scores, op->length * sizeof(float));
    }
    return true;
}
