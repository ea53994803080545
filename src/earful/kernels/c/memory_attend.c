// A decoder's attention to a memory, whose states are the keys and the values of every head.
//
// A task takes a few heads of one token through its row, a block of positions at a time. It scores
// a block and then mixes it at once, so that the block is read from main memory only once.
#include "memory.h"

#define MIDDLE_QUERY (LOWEST_LEVEL + (LINEAR_LEVELS + 1) / 2)
#define TOP_WEIGHT (LOWEST_LEVEL + LINEAR_LEVELS)
#define KEPT_STEPS 256  // in a score of 1. It must match memory.py.
#define BLOCK_VECTORS (BLOCK_POSITIONS / LANES)

typedef struct {
    Memory memory;
    const float *queries;  // by token, head and channel
    const Place *places;
    Size tokens, heads;
    float *out;
    const int32_t *watches;  // for each head, its number among the watched ones, or -1
    Size watched_positions;
    int16_t *kept_scores;  // by watched head, row, position and slot
} Attend;

typedef struct {
    const Attend *op;
    Size task_heads, tasks_a_token;
} Plan;

typedef struct {
    // Each quad of channels stands four times in a row, to meet four positions.
    Ints levels[MAX_STATE_WIDTH / LANES][TILE_ROWS];
    float steps[TILE_ROWS];
} Queries;

typedef struct {
    ALIGNED float mixed[TILE_ROWS][MAX_STATE_WIDTH];
    Floats totals[TILE_ROWS];
    float peaks[TILE_ROWS];  // the largest score so far, to which the other two are relative
} Sums;

typedef struct {
    ALIGNED float scores[TILE_ROWS][BLOCK_POSITIONS];
    ALIGNED uint8_t weights[TILE_ROWS][BLOCK_POSITIONS];
    // These bring the earlier sums, and this block's, to a common scale.
    float earlier_scales[TILE_ROWS], own_scales[TILE_ROWS];
} Block;

static void round_query(const States *states, const float *query, Queries *to, Size head) {
    ALIGNED float values[MAX_STATE_WIDTH];
    for (Size at = 0; at < states->depth; at += LANES) {
        store(values + at, channels_in(query, states->width, at) * load(states->scales + at));
    }
    float step = spread_for_rounding(values, states->depth, LINEAR_LEVELS / 2);
    for (Size at = 0; at < states->depth; at += LANES) {
        int32_t quads[LANES / 4];
        Floats levels = multiply_add(load(values + at), all(1 / step), all(MIDDLE_QUERY));
        store_rounded_bytes((uint8_t *)quads, levels);
        Ints repeated;
        UNROLLED for (int lane = 0; lane < LANES; lane++) repeated[lane] = quads[lane / 4];
        to->levels[at / LANES][head] = repeated;
    }
    to->steps[head] = step / SPREAD_BLOCK;
}

// Four lanes that each held a channel at four positions now each hold a position at four channels.
INLINE Ints transposed(Ints quads) {
    typedef uint8_t AllBytes __attribute__((vector_size(sizeof(Ints))));
    AllBytes from = (AllBytes)quads, to;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        UNROLLED for (int at = 0; at < 4; at++) {
            to[4 * lane + at] = from[4 * (lane / 4 * 4 + at) + lane % 4];
        }
    }
    return (Ints)to;
}

// Adds up every fourth lane, which gives the sums of four positions.
INLINE void store_four_sums(float *to, Ints sums) {
    UNROLLED for (int distance = LANES / 2; distance >= 4; distance /= 2) {
        sums += (Ints)partners_of((Floats)sums, distance);
    }
    Floats values = to_floats(sums);
    memcpy(to, &values, 4 * sizeof(float));
}

// Scoring and mixing each read a whole block, and meanwhile fetch half of the next one.
INLINE void fetch_ahead(uintptr_t *ahead) {
    UNROLLED for (int line = 0; line < PANEL_QUAD_BYTES / 2; line += CACHE_LINE_BYTES) {
        __builtin_prefetch((const void *)(*ahead + line), 0, 2);
    }
    *ahead += PANEL_QUAD_BYTES / 2;
}

INLINE uintptr_t half_of_next(const States *states, Size first, int half) {
    return (uintptr_t)quads_at(states, first, 0) + (2 + half) * BLOCK_POSITIONS / 2 * states->depth;
}

// Leaves the plain products of levels and factors in the block's scores.
INLINE void score_block(int heads, const States *states, const Queries *queries, Size first,
                        Block *block) {
    uintptr_t ahead = half_of_next(states, first, 0);
    for (Size start = 0; start < BLOCK_POSITIONS; start += STRIP_POSITIONS) {
        Tile sums;
        clear_tile(sums, heads);
        const uint8_t *quads = quads_at(states, first + start, 0);
        for (Size vector = 0; vector < states->depth / LANES; vector++) {
            Size panel = vector / TILE_VECTORS, in_panel = vector % TILE_VECTORS;
            const uint8_t *own = quads + panel * PANEL * STRIP_POSITIONS + in_panel * sizeof(Ints);
            Ints factors[TILE_VECTORS];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                factors[v] = in_register(transposed(load_quads(own + v * PANEL_QUAD_BYTES)));
            }
            fetch_ahead(&ahead);
            prefetch_after(quads + vector * PANEL_QUAD_BYTES);
            UNROLLED for (int head = 0; head < heads; head++) {
                Ints levels = queries->levels[vector][head], *own_sums = sums[head];
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    own_sums[v] = dot_close(own_sums[v], dot_open(own_sums[v], levels, factors[v]));
                }
            }
        }
        UNROLLED for (int head = 0; head < heads; head++) {
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                store_four_sums(block->scores[head] + start + 4 * v, sums[head][v]);
            }
        }
    }
}

INLINE void keep_scores(int16_t *to, Floats scores) {
    typedef uint16_t Shorts __attribute__((vector_size(2 * LANES)));
    Floats steps = smaller(all(INT16_MAX), larger(all(INT16_MIN), scores * KEPT_STEPS));
    Shorts kept = __builtin_convertvector((Bits)(steps + ROUNDER), Shorts);
    memcpy(to, &kept, sizeof kept);
}

// Turns a head's products into levels, of which the block's largest is TOP_WEIGHT. `kept` gets the
// scores, unless it is NULL.
INLINE void weigh_block(const States *states, Size first, float query_step, Block *block,
                        Sums *sums, Size head, int16_t *kept) {
    Floats values[BLOCK_VECTORS], peaks = all(sums->peaks[head]), totals = {0}, tops = all(1e-30f);
    UNROLLED for (int v = 0; v < BLOCK_VECTORS; v++) {
        Size at = first + v * LANES;
        Floats products = multiply_add(load(states->factor_sums + at), all(-MIDDLE_QUERY),
                                       load(block->scores[head] + v * LANES));
        Floats scores = products * load(states->steps + at) * query_step;
        if (kept) keep_scores(kept + at, scores);
        values[v] = (scores + load(states->log_weights + at)) * LOG2_E;
        peaks = larger(peaks, values[v]);
    }
    float peak = largest_of(peaks);
    UNROLLED for (int v = 0; v < BLOCK_VECTORS; v++) {
        // Smaller weights count for nothing, and tinier floats would be slow.
        Floats shares = power_of_two(larger(all(-40), values[v] - peak), false);
        totals += shares + 0 * values[v];
        values[v] = shares * load(states->steps + first + v * LANES);
        tops = larger(tops, values[v]);
    }
    float step = largest_of(tops) / TOP_WEIGHT;
    UNROLLED for (int v = 0; v < BLOCK_VECTORS; v++) {
        store_rounded_bytes(block->weights[head] + v * LANES, values[v] * (1 / step));
    }
    Floats earlier = power_of_two(larger(all(-40), all(sums->peaks[head] - peak)), false);
    sums->totals[head] = multiply_add(sums->totals[head], earlier, totals);
    sums->peaks[head] = peak;
    block->earlier_scales[head] = earlier[0];
    block->own_scales[head] = step;
}

INLINE void mix_block(int heads, const States *states, Size first, const Block *block, Sums *sums) {
    uintptr_t ahead = half_of_next(states, first, 1);
    for (Size start = 0; start < states->depth; start += PANEL) {
        Tile tile, partial;
        clear_tile(tile, heads);
        const uint8_t *panel = quads_at(states, first, start);
#pragma GCC unroll 1
        for (size_t quad = 0; quad < BLOCK_POSITIONS / 4; quad++) {
            size_t strip = quad / TILE_VECTORS, in_strip = quad % TILE_VECTORS;
            fetch_ahead(&ahead);
            dot_quad(partial, tile, true, heads, block->weights[0] + 4 * quad, BLOCK_POSITIONS,
                     panel + strip * STRIP_POSITIONS * states->depth + in_strip * PANEL_QUAD_BYTES,
                     true);
            close_tile(tile, partial, heads);
        }
        UNROLLED for (int head = 0; head < heads; head++) {
            Floats earlier = all(block->earlier_scales[head]), own = all(block->own_scales[head]);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                float *mixed = sums->mixed[head] + start + v * LANES;
                store(mixed, multiply_add(load(mixed), earlier, to_floats(tile[head][v]) * own));
            }
        }
    }
}

// Undoes what `memory_fill` did to the channels.
static void store_head(const States *states, const Sums *sums, Size head, float *out) {
    float share = 1 / (SPREAD_BLOCK * sum_of(sums->totals[head]));
    for (Size start = 0; start < states->depth; start += SPREAD_BLOCK) {
        Floats block[SPREAD_BLOCK / LANES];
        spread(sums->mixed[head] + start, SPREAD_BLOCK, block);
        for (Size at = start; at < least(states->width, start + SPREAD_BLOCK); at += LANES) {
            Floats own = multiply_add(block[(at - start) / LANES] * share,
                                      load(states->scales + at), load(states->means + at));
            store_some(out + at, states->width - at, own);
        }
    }
}

static int16_t *kept_scores_of(const Attend *op, Place place, Size head) {
    if (op->watches[head] < 0) return NULL;
    Size row = op->watches[head] * op->memory.rows + place.row;
    return op->kept_scores + (row * op->watched_positions + place.position) * op->memory.slots;
}

static void attend_with_heads(const void *arguments, Size index) {
    const Plan *plan = arguments;
    const Attend *op = plan->op;
    Size token = index / plan->tasks_a_token;
    Size first_head = index % plan->tasks_a_token * plan->task_heads;
    Size heads = least(plan->task_heads, op->heads - first_head);
    Place place = op->places[token];
    States states = states_of(&op->memory, place.row);
    Size first_value = (token * op->heads + first_head) * states.width;
    Queries queries;
    Sums sums;
    for (Size head = 0; head < heads; head++) {
        round_query(&states, op->queries + first_value + head * states.width, &queries, head);
        memset(sums.mixed[head], 0, states.depth * sizeof(float));
        sums.totals[head] = all(0);
        sums.peaks[head] = NO_SCORE;
    }
    for (Size first = 0; first < op->memory.lengths[place.row]; first += BLOCK_POSITIONS) {
        Block block;
        WITH_CONSTANT_ROWS(heads, score_block, &states, &queries, first, &block);
        for (Size head = 0; head < heads; head++) {
            weigh_block(&states, first, queries.steps[head], &block, &sums, head,
                        kept_scores_of(op, place, first_head + head));
        }
        WITH_CONSTANT_ROWS(heads, mix_block, &states, first, &block, &sums);
    }
    for (Size head = 0; head < heads; head++) {
        store_head(&states, &sums, head, op->out + first_value + head * states.width);
    }
}

// A head gets the same bits beside any others, so a few tokens can be split among many threads.
EXPORT bool memory_attend(Team *team, const void *arguments) {
    const Attend *op = arguments;
    if (!are_inside(op->places, op->tokens, op->memory.rows, op->watched_positions)) return false;
    Size for_tiles = steps_in(op->heads, TILE_ROWS);
    Size for_threads = steps_in(team_size(team), op->tokens);
    Size task_heads = steps_in(op->heads, for_tiles > for_threads ? for_tiles : for_threads);
    Plan plan = {op, task_heads, steps_in(op->heads, task_heads)};
    share_out(team, attend_with_heads, &plan, op->tokens * plan.tasks_a_token);
    return true;
}
