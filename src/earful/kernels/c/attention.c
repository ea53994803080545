// Self-attention over a whole window, in 8 bits.
//
// A task takes a panel of queries through the keys one block at a time, so the full matrix of
// scores never exists. Each lane is one query, so softmax needs no sums across lanes. A score may
// also have a part for the distance between its key and its query.
#include "heads.h"

#define KEY_BLOCK 64
#define ROWS 4  // keys, or channels, in one tile
// The keys are padded to a multiple of this, so that values are mixed two quads at a time.
#define KEY_STEP 8
#define TOP_WEIGHT (SUMS_IN_16_BITS ? 127 : LOWEST_LEVEL + 255)
#define QUERY_PEAK (SUMS_IN_16_BITS ? CHAIN_PEAK(255) : 127)

typedef struct {
    const float *packed;  // for each position: its queries, keys and values
    Size positions, heads, head_width;
    const float *log_weights;  // added to every score of each key, or NULL
    // These two are NULL unless distances count.
    const float *query_biases;  // a row for the product with the keys, and one for the distances
    const float *distances;     // for each head, 2 * reach + 1 rows
    Size reach;
    float *out;
    uint8_t *scratch;  // a `Rounded` for each head
    Size scratch_bytes;
} Attention;

// Keys or distances.
typedef struct {
    float *steps;
    uint8_t *levels;  // by row and channel
} Rows;

typedef struct {
    Size depth, slots;  // the channels and the positions, padded
    // Padded queries and keys lie further apart than real ones, and find zeros there.
    Size distance_rows;
    Rows keys, distances;
    float *key_biases, *value_steps, *value_means;
    uint8_t *values;  // factors, by four positions and channel
} Rounded;

INLINE Rounded rounded_head(const Attention *op, Size head) {
    Rounded r = {.depth = padded(op->head_width, CHAIN), .slots = padded(op->positions, KEY_STEP)};
    r.distance_rows = op->distances ? PANEL + 2 * r.slots : 0;
    Size bytes = 8 * (r.slots + r.depth) + 2 * r.slots * r.depth + r.distance_rows * (4 + r.depth);
    r.keys.steps = (float *)(op->scratch + head * bytes);
    r.distances.steps = r.keys.steps + r.slots;
    r.key_biases = r.distances.steps + r.distance_rows;
    r.value_steps = r.key_biases + r.slots;
    r.value_means = r.value_steps + r.depth;
    r.keys.levels = (uint8_t *)(r.value_means + r.depth);
    r.distances.levels = r.keys.levels + r.slots * r.depth;
    r.values = r.distances.levels + r.distance_rows * r.depth;
    return r;
}

enum { QUERIES, KEYS, VALUES, DISTANCES };

INLINE Head part_of(const Attention *op, int part, Size head) {
    Size width = op->heads * op->head_width;
    return (Head){op->packed + part * width + head * op->head_width, 3 * width, op->head_width};
}

// Rounds `count` rows to their places from `first` on. All other rows up to `total` are zero.
static void round_rows(Head from, Size count, Size depth, Rows to, Size first, Size total) {
    ALIGNED float means[MAX_HEAD_WIDTH];
    find_means(from, count, depth, means);
    for (Size at = 0; at < total; at++) {
        bool is_real = at >= first && at < first + count;
        uint8_t *levels = to.levels + at * depth;
        to.steps[at] = is_real ? round_position(from, at - first, means, depth, levels) : 0;
        if (!is_real) memset(levels, 0, depth);
    }
}

static void round_keys(const Attention *op, Head keys, Rounded r) {
    round_rows(keys, op->positions, r.depth, r.keys, 0, r.slots);
    for (Size at = 0; at < r.slots; at++) {
        float log_weight = at >= op->positions ? NO_SCORE
                           : op->log_weights   ? op->log_weights[at]
                                               : 0;
        r.key_biases[at] = log_weight > NO_SCORE ? log_weight * LOG2_E : NO_SCORE;
    }
}

static void round_distances(const Attention *op, Size head, Rounded r) {
    Size width = op->head_width, middle = head * (2 * op->reach + 1) + op->reach;
    Head near = {op->distances + (middle - (op->positions - 1)) * width, width, width};
    round_rows(near, 2 * op->positions - 1, r.depth, r.distances, PANEL, r.distance_rows);
}

static void round_values(const Attention *op, Head values, Rounded r) {
    Floats peaks[MAX_HEAD_VECTORS];
    find_means(values, op->positions, r.depth, r.value_means);
    for (Size at = 0; at < r.depth; at += LANES) peaks[at / LANES] = all(1e-30f);
    for (Size position = 0; position < op->positions; position++) {
        for (Size at = 0; at < r.depth; at += LANES) {
            Floats centred = channels_of(values, position, at) - load(r.value_means + at);
            peaks[at / LANES] = larger(peaks[at / LANES], magnitude(centred));
        }
    }
    for (Size at = 0; at < r.depth; at += LANES) {
        store(r.value_steps + at, peaks[at / LANES] / FACTOR_PEAK);
    }
    for (Size first = 0; first < r.slots; first += 4) {
        for (Size at = 0; at < r.depth; at += LANES) {
            Floats quad[4], scales = FACTOR_PEAK / peaks[at / LANES];
            UNROLLED for (int member = 0; member < 4; member++) {
                Floats own = channels_of(values, least(first + member, op->positions - 1), at);
                quad[member] = (own - load(r.value_means + at)) * scales;
            }
            store_quads(r.values + first * r.depth + 4 * at, rounded_quads(quad));
        }
    }
}

static void round_head(const void *arguments, Size index) {
    const Attention *op = arguments;
    Size head = index % op->heads, part = KEYS + index / op->heads;
    Rounded r = rounded_head(op, head);
    if (part == KEYS) round_keys(op, part_of(op, KEYS, head), r);
    if (part == VALUES) round_values(op, part_of(op, VALUES, head), r);
    if (part == DISTANCES) round_distances(op, head, r);
}

// In these two, each vector has a lane for each query of a panel.
typedef struct {
    ALIGNED uint8_t factors[MAX_HEAD_WIDTH * PANEL];
    Floats steps[TILE_VECTORS];      // with the scale of the scores, in powers of two
    Ints middle_sums[TILE_VECTORS];  // what the keys' MIDDLE_LEVEL adds to every product
} Queries;

typedef struct {
    Floats peaks[TILE_VECTORS];  // the largest score so far, to which the next two are relative
    Floats totals[TILE_VECTORS];
    Floats mixed[MAX_HEAD_WIDTH][TILE_VECTORS];
} Panel;

// The size that may become QUERY_PEAK for every chain of these channels to be safe.
INLINE Floats chain_size(Floats channels[][TILE_VECTORS], int v, Size depth) {
    Floats size = all(1e-30f);
    for (Size start = 0; start < depth; start += CHAIN) {
        Floats sums[2] = {0}, magnitudes[2] = {0};
        UNROLLED for (int at = 0; at < CHAIN; at++) {
            Floats own = channels[start + at][v];
            if (!SUMS_IN_16_BITS) size = larger(size, magnitude(own));
            sums[at / 2 % 2] += own;
            magnitudes[at / 2 % 2] += magnitude(own);
        }
        for (int half = 0; half < 2 && SUMS_IN_16_BITS; half++) {
            size = larger(size, (magnitudes[half] + magnitude(sums[half])) * 0.5f);
        }
    }
    return size;
}

static void transpose(Head queries, Size first, Size count, Size depth,
                      Floats channels[][TILE_VECTORS]) {
    memset(channels, 0, depth * sizeof channels[0]);
    for (Size query = 0; query < count; query++) {
        const float *from = queries.first + (first + query) * queries.stride;
        for (Size at = 0; at < queries.width; at++) ((float *)channels[at])[query] = from[at];
    }
}

static void round_queries(Floats channels[][TILE_VECTORS], Size width, Size depth, Queries *to) {
    for (int v = 0; v < TILE_VECTORS; v++) {
        Floats size = chain_size(channels, v, depth), scales = QUERY_PEAK / size, sums = {0};
        for (Size at = 0; at < depth; at += 4) {
            Floats quad[4];
            UNROLLED for (int member = 0; member < 4; member++) {
                sums += quad[member] = rounded(channels[at + member][v] * scales);
            }
            store_quads(to->factors + at * PANEL + 4 * LANES * v, rounded_quads(quad));
        }
        to->steps[v] = size * (LOG2_E / sqrtf(width) / QUERY_PEAK) + 0 * sums;
        to->middle_sums[v] = ((Ints)((Bits)(sums + ROUNDER) << 12) >> 12) * MIDDLE_LEVEL;
    }
}

// `channels` is room to work in.
static void prepare_queries(const Attention *op, Size head, Size first, Size depth,
                            Floats channels[][TILE_VECTORS], Queries *for_keys,
                            Queries *for_distances) {
    Size width = op->head_width;
    transpose(part_of(op, QUERIES, head), first, least(PANEL, op->positions - first), depth,
              channels);
    if (op->distances) {
        const float *key_bias = op->query_biases + head * width;
        const float *distance_bias = key_bias + op->heads * width;
        for (Size at = 0; at < width; at++) {
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) channels[at][v] += distance_bias[at];
        }
        round_queries(channels, width, depth, for_distances);
        for (Size at = 0; at < width; at++) {
            float change = key_bias[at] - distance_bias[at];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) channels[at][v] += change;
        }
    }
    round_queries(channels, width, depth, for_keys);
}

// `biases` may be NULL.
static void score_rows(const Queries *queries, Rows rows, const float *biases, Size depth,
                       Size first, Size count, Floats scores[][TILE_VECTORS]) {
    for (Size start = 0; start < count; start += ROWS) {
        Tile sums;
        Size at = first + start;
        Product product = {ROWS, .rows_are_levels = true, CHAIN_QUADS, .prefetches = false};
        dot_tile(sums, product, rows.levels + at * depth, depth, 4, queries->factors, depth / 4);
        UNROLLED for (int row = 0; row < ROWS; row++) {
            Floats step = all(rows.steps[at + row]), bias = all(biases ? biases[at + row] : 0);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                Floats products = to_floats(sums[row][v] - queries->middle_sums[v]);
                scores[start + row][v] = multiply_add(products * queries->steps[v], step, bias);
            }
        }
    }
}

// Query q finds its distance from key k in row PANEL + k - q of `by_distance`. So each lane needs
// another row, and gets it by moves of 1, 2, 4 and so on rows, as the bits of its number say.
static void add_distances(Floats by_distance[][TILE_VECTORS], Size count,
                          Floats scores[][TILE_VECTORS]) {
    for (int v = 0; v < TILE_VECTORS; v++) {
        Floats moved[KEY_BLOCK + LANES];
        Size rows = count + LANES - 1, first = PANEL - v * LANES - (LANES - 1);
        for (Size at = 0; at < rows; at++) moved[at] = by_distance[first + at][v];
        UNROLLED for (int move = 1; move < LANES; move *= 2) {
            Ints stays;
            UNROLLED for (int lane = 0; lane < LANES; lane++) stays[lane] = lane & move ? -1 : 0;
            rows -= move;
            for (Size at = 0; at < rows; at++) {
                moved[at] = (Floats)(((Ints)moved[at] & stays) | ((Ints)moved[at + move] & ~stays));
            }
        }
        for (Size at = 0; at < count; at++) scores[at][v] += moved[at];
    }
}

// Turns one vector of scores into levels, in which the block's best key gets TOP_WEIGHT. Gives the
// factors that bring the earlier sums, and this block's, to a common scale.
INLINE void weigh_block(Panel *panel, int v, Floats scores[KEY_BLOCK][TILE_VECTORS], Size count,
                        uint8_t *weights, Floats *earlier_scale, Floats *own_scale) {
    Floats peak = all(NO_SCORE);
    for (Size key = 0; key < count; key += 4) {
        Floats pair = larger(scores[key][v], scores[key + 1][v]);
        peak = larger(peak, larger(pair, larger(scores[key + 2][v], scores[key + 3][v])));
    }
    Ints total = {0};
    for (Size key = 0; key < count; key += 4) {
        Floats quad[4];
        UNROLLED for (int member = 0; member < 4; member++) {
            quad[member] = power_of_two(scores[key + member][v] - peak, true) * TOP_WEIGHT;
        }
        Ints levels = rounded_quads(quad);
        store_quads(weights + key * PANEL + 4 * LANES * v, levels);
        total = dot_close(total, dot_open(total, levels, 0x01010101 + (Ints){0}));
    }
    Floats overall = larger(panel->peaks[v], peak);
    // A block that weighs less than this counts for nothing, and tinier floats would be slow.
    *earlier_scale = power_of_two(larger(all(-40), panel->peaks[v] - overall), false);
    *own_scale = power_of_two(larger(all(-40), peak - overall), false);
    panel->peaks[v] = overall;
    panel->totals[v] =
        multiply_add(panel->totals[v], *earlier_scale, to_floats(total) * *own_scale);
}

static void mix_block(Panel *panel, const Rounded *r, Size first, Size count,
                      Floats scores[KEY_BLOCK][TILE_VECTORS]) {
    ALIGNED uint8_t weights[KEY_BLOCK * PANEL];
    Floats earlier[TILE_VECTORS], own[TILE_VECTORS];
    for (int v = 0; v < TILE_VECTORS; v++) {
        weigh_block(panel, v, scores, count, weights, &earlier[v], &own[v]);
    }
    for (Size channel = 0, depth = r->depth; channel < depth; channel += ROWS) {
        Tile sums;
        const uint8_t *values = r->values + first * depth + 4 * channel;
        Product product = {ROWS, .rows_are_levels = false, KEY_STEP / 4, .prefetches = false};
        dot_tile(sums, product, values, 4, 4 * depth, weights, count / 4);
        UNROLLED for (int row = 0; row < ROWS; row++) {
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                Floats *mixed = &panel->mixed[channel + row][v];
                *mixed = multiply_add(*mixed, earlier[v], to_floats(sums[row][v]) * own[v]);
            }
        }
    }
}

static void attend_with_panel(const void *arguments, Size index) {
    const Attention *op = arguments;
    Size panels = steps_in(op->positions, PANEL), head = index / panels;
    Size first = index % panels * PANEL, count = least(PANEL, op->positions - first);
    Rounded r = rounded_head(op, head);
    Panel panel;
    Queries for_keys, for_distances;
    Head queries = part_of(op, QUERIES, head);
    for (Size query = first; query < first + count; query++) {  // their rows lie far apart
        prefetch_floats(queries.first, query * queries.stride, queries.width);
        prefetch_floats(op->out, (query * op->heads + head) * queries.width, queries.width);
    }
    prepare_queries(op, head, first, r.depth, panel.mixed, &for_keys, &for_distances);
    memset(panel.mixed, 0, r.depth * sizeof panel.mixed[0]);
    for (int v = 0; v < TILE_VECTORS; v++) panel.peaks[v] = all(NO_SCORE), panel.totals[v] = all(0);
    Floats scores[KEY_BLOCK][TILE_VECTORS], by_distance[PANEL + KEY_BLOCK][TILE_VECTORS];
    for (Size key = 0; key < r.slots; key += KEY_BLOCK) {
        Size keys = least(KEY_BLOCK, r.slots - key);
        score_rows(&for_keys, r.keys, r.key_biases, r.depth, key, keys, scores);
        if (op->distances) {
            Size known = key ? PANEL : 0;  // a block's last distances are the next one's first
            memmove(by_distance, by_distance + KEY_BLOCK, known * sizeof by_distance[0]);
            score_rows(&for_distances, r.distances, NULL, r.depth,
                       op->positions - 1 - first + key + known, PANEL + keys - known,
                       by_distance + known);
            add_distances(by_distance, keys, scores);
        }
        mix_block(&panel, &r, key, keys, scores);
    }
    Size width = op->head_width;
    for (int v = 0; v < TILE_VECTORS; v++) {
        Floats shares = 1 / panel.totals[v];
        for (Size at = 0; at < width; at++) {
            panel.mixed[at][v] = multiply_add(panel.mixed[at][v] * shares, all(r.value_steps[at]),
                                              all(r.value_means[at]));
        }
    }
    for (Size query = 0; query < count; query++) {
        float *to = op->out + ((first + query) * op->heads + head) * width;
        for (Size at = 0; at < width; at++) to[at] = ((float *)panel.mixed[at])[query];
    }
}

EXPORT bool attention(Team *team, const void *arguments) {
    const Attention *op = arguments;
    if ((uint8_t *)rounded_head(op, op->heads).keys.steps > op->scratch + op->scratch_bytes) {
        return false;
    }
    share_out(team, round_head, op, (op->distances ? 3 : 2) * op->heads);
    share_out(team, attend_with_panel, op, op->heads * steps_in(op->positions, PANEL));
    return true;
}

typedef struct {
    Attention all;         // its windows stand one below the other
    const int32_t *stops;  // for each row, the row after its window
} Stack;

EXPORT bool relative_attention(Team *team, const void *arguments) {
    const Stack *op = arguments;
    Size width = op->all.heads * op->all.head_width;
    for (Size row = 0; row < op->all.positions; row = op->stops[row]) {
        Attention own = op->all;
        own.positions = op->stops[row] - row;
        if (own.positions < 1 || own.positions > least(own.reach + 1, op->all.positions - row)) {
            return false;
        }
        own.packed += row * 3 * width;
        own.out += row * width;
        if (!attention(team, &own)) return false;
    }
    return true;
}
