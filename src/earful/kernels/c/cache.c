// A decoder layer's keys and values in 8 bits, and each token's attention to its own row of them.
//
// The speed of memory is the limit here, so there is time for more precision. The query, and later
// the softmax weights, are each split into a coarse and a fine row of factors.
#include "heads.h"

#define FINE_STEPS (2 * FACTOR_PEAK)  // in one coarse step
#define QUERIES_PER_TASK 32

// The arrays' shapes are in `NativeCache`, in cache.py.
typedef struct {
    Size rows, heads, head_width;
    Size slots;  // positions in a row, padded to whole panels
    uint8_t *keys, *values;
    float *steps;
} Cache;

// One head of one row. Both arrays are panels of levels, in the order in which they are read.
typedef struct {
    Size width, depth, slots;        // depth is the width, padded to whole panels
    uint8_t *keys;                   // a panel has PANEL positions, and a quad has four channels
    uint8_t *values;                 // a panel has PANEL channels, and a quad has four positions
    float *key_steps, *value_steps;  // for each position
} CachedHead;

INLINE CachedHead cached_head(const Cache *cache, Size row, Size head) {
    Size depth = padded(cache->head_width, PANEL), slots = cache->slots;
    Size index = row * cache->heads + head;
    return (CachedHead){
        .width = cache->head_width,
        .depth = depth,
        .slots = slots,
        .keys = cache->keys + index * slots * depth,
        .values = cache->values + index * slots * depth,
        .key_steps = cache->steps + 2 * index * slots,
        .value_steps = cache->steps + (2 * index + 1) * slots,
    };
}

typedef struct {
    Cache cache;
    const float *packed;  // for each token: its queries, keys and values
    const Place *places;
    Size tokens;
    float *out;
    Size group;  // how many heads of queries share a head of the cache
    Size reach;  // how many positions a token sees, with its own
} Extend;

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

// Scores whole panels of keys from `from` on.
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
        Floats scores = load_some(weights + at, length - at, NO_SCORE);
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
        memcpy(out + start, mixed, least(PANEL, cached->width - start) * sizeof(float));
    }
}

// Rounds the key and the value of one token's heads into `slot`.
static void store_slot(const CachedHead *cached, Size slot, Head keys, Head values, Size token) {
    static const float no_means[MAX_HEAD_WIDTH];
    ALIGNED uint8_t levels[MAX_HEAD_WIDTH];
    Size depth = cached->depth, slots = cached->slots;
    cached->key_steps[slot] = round_position(keys, token, no_means, depth, levels);
    uint8_t *key = cached->keys + slot / PANEL * PANEL * depth + slot % PANEL * 4;
    for (Size at = 0; at < depth; at += 4) memcpy(key + at * PANEL, levels + at, 4);
    cached->value_steps[slot] = round_position(values, token, no_means, depth, levels);
    // This slot has one byte in each channel's quad. The other three belong to its neighbours.
    uint32_t shift = slot % 4 * 8;
    uint8_t *value = cached->values + slot / 4 * PANEL_QUAD_BYTES;
    for (Size at = 0; at < depth; at += LANES) {
        uint8_t *quads = value + at / PANEL * PANEL * slots + at % PANEL * 4;
        Bytes own;
        memcpy(&own, levels + at, sizeof own);
        Bits others = (Bits)load_quads(quads) & ~(255u << shift);
        store_quads(quads, (Ints)(others | __builtin_convertvector(own, Bits) << shift));
    }
}

// Neighbouring slots share words of memory, so one task takes all of a head's tokens.
static void store_head(const void *arguments, Size head) {
    const Extend *op = arguments;
    Size head_width = op->cache.head_width, width = op->cache.heads * head_width;
    Size stride = (op->group + 2) * width;
    Head keys = {op->packed + op->group * width + head * head_width, stride, head_width};
    Head values = {keys.first + width, stride, head_width};
    for (Size token = 0; token < op->tokens; token++) {
        CachedHead cached = cached_head(&op->cache, op->places[token].row, head);
        store_slot(&cached, op->places[token].position, keys, values, token);
    }
}

// A task's queries all read one head of the cache, which so stays near the core.
static void attend_with_queries(const void *arguments, Size index) {
    const Extend *op = arguments;
    Size group = op->group, width = op->cache.heads * op->cache.head_width;
    Size queries = op->tokens * group, blocks = steps_in(queries, QUERIES_PER_TASK);
    Size head = index / blocks, start = index % blocks * QUERIES_PER_TASK;
    for (Size query = start; query < least(queries, start + QUERIES_PER_TASK); query++) {
        Size token = query / group, length = op->places[token].position + 1;
        CachedHead cached = cached_head(&op->cache, op->places[token].row, head);
        Size column = (head * group + query % group) * cached.width;
        attend(&cached, op->packed + token * (group + 2) * width + column,
               length - least(length, op->reach), length, op->out + token * group * width + column);
    }
}

// Each token adds its key and value at its position, and attends to that and the earlier ones.
EXPORT bool cache_extend(Team *team, const void *arguments) {
    const Extend *op = arguments;
    if (!are_inside(op->places, op->tokens, op->cache.rows, op->cache.slots)) return false;
    share_out(team, store_head, op, op->cache.heads);
    Size blocks = steps_in(op->tokens * op->group, QUERIES_PER_TASK);
    share_out(team, attend_with_queries, op, op->cache.heads * blocks);
    return true;
}
