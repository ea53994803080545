// Self-attention within one window, in float32, with a second score for each key's distance.
//
// Each head's keys, distances and values are first copied into panels of PANEL columns. Then a tile
// of queries needs three small matrix products: with the keys, the distances and the values.
#include "dots.h"
#include "kernels.h"

#define QUERIES_PER_TASK (8 * TILE_ROWS)

typedef struct {
    const float *queries_keys_and_values;
    Size positions, heads, head_width;
    const float *query_biases;  // a row for the product with the keys, and one for the distances
    const float *distances;     // a row for each channel, and 2 * reach + 1 columns
    Size reach;
    float *out;
    float *scratch;
    Size scratch_floats;
} Attention;

typedef struct {
    float *keys, *distances, *values;
} Panels;

INLINE Size floats_per_head(const Attention *job) {
    Size columns = padded(job->positions, PANEL) + padded(2 * job->positions - 1, PANEL);
    return columns * job->head_width + padded(job->head_width, PANEL) * job->positions;
}

INLINE Panels panels_of(const Attention *job, Size head) {
    float *keys = job->scratch + head * floats_per_head(job);
    float *distances = keys + padded(job->positions, PANEL) * job->head_width;
    float *values = distances + padded(2 * job->positions - 1, PANEL) * job->head_width;
    return (Panels){keys, distances, values};
}

// Copies a matrix into panels, and fills the last panel up with zeros.
static void pack(const float *from, Size stride, Size depth, Size columns, float *to) {
    for (Size row = 0; row < depth; row++) {
        for (Size at = 0; at < padded(columns, PANEL); at += LANES) {
            Floats values =
                at < columns ? load_some(from + row * stride + at, columns - at, 0) : all(0);
            store(to + (at / PANEL * depth + row) * PANEL + at % PANEL, values);
        }
    }
}

static void pack_head(const void *arguments, Size head) {
    const Attention *job = arguments;
    Size positions = job->positions, head_width = job->head_width, width = job->heads * head_width;
    Panels panels = panels_of(job, head);
    const float *keys = job->queries_keys_and_values + width + head * head_width;
    for (Size key = 0; key < padded(positions, PANEL); key++) {
        float *to = panels.keys + key / PANEL * head_width * PANEL + key % PANEL;
        for (Size channel = 0; channel < head_width; channel++) {
            to[channel * PANEL] = key < positions ? keys[key * 3 * width + channel] : 0;
        }
    }
    Size stride = 2 * job->reach + 1, first = job->reach - (positions - 1);
    pack(job->distances + head * head_width * stride + first, stride, head_width, 2 * positions - 1,
         panels.distances);
    pack(keys + width, 3 * width, positions, head_width, panels.values);
}

// Multiplies TILE_ROWS rows of `depth` values by the panels that hold `columns` columns.
static void multiply(const float *rows, Size row_stride, Size depth, const float *panels,
                     Size columns, float *out, Size out_stride) {
    for (Size column = 0; column < columns; column += PANEL) {
        Floats sums[TILE_ROWS][TILE_VECTORS] = {0};
        for (Size at = 0; at < depth; at++, panels += PANEL) {
            UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
                Floats repeated = all(rows[row * row_stride + at]);
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    sums[row][v] = multiply_add(repeated, load(panels + v * LANES), sums[row][v]);
                }
            }
        }
        UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                store(out + row * out_stride + column + v * LANES, sums[row][v]);
            }
        }
    }
}

// Adds the two scores, and replaces `scores` by their powers. Returns the sum of those.
static float weigh(float *scores, const float *distance_scores, Size count) {
    Floats peaks = all(NO_SCORE), totals = {0};
    for (Size at = 0; at < count; at += LANES) {
        Floats sums = load_some(scores + at, count - at, NO_SCORE) +
                      load_some(distance_scores + at, count - at, 0);
        peaks = larger(peaks, sums);
        store(scores + at, sums);
    }
    float peak = largest_of(peaks);
    for (Size at = 0; at < count; at += LANES) {
        // The lowest power is raised a little, because tinier floats are very slow to multiply.
        Floats weights = power_of_two(larger(all(-60), load(scores + at) - peak), false);
        totals += weights;
        store(scores + at, weights);
    }
    return sum_of(totals);
}

static void attend_tile(const Attention *job, Size head, Size first_query) {
    enum { ROW = MAX_SLOTS + 3 * PANEL };
    Size positions = job->positions, head_width = job->head_width, width = job->heads * head_width;
    Size rows = least(TILE_ROWS, positions - first_query);
    Panels panels = panels_of(job, head);
    ALIGNED float queries[2][TILE_ROWS][MAX_HEAD_WIDTH], scale = LOG2_E / sqrtf(head_width);
    for (int use = 0; use < 2; use++) {
        const float *bias = job->query_biases + use * width + head * head_width;
        for (Size row = 0; row < TILE_ROWS; row++) {
            Size position = first_query + least(row, rows - 1);  // spare rows repeat the last
            const float *query = job->queries_keys_and_values + position * 3 * width;
            for (Size at = 0; at < head_width; at += LANES) {
                Floats biased = load_some(query + head * head_width + at, head_width - at, 0) +
                                load_some(bias + at, head_width - at, 0);
                store(queries[use][row] + at, biased * scale);
            }
        }
    }
    ALIGNED float scores[TILE_ROWS][ROW], distance_scores[TILE_ROWS][ROW], totals[TILE_ROWS];
    multiply(*queries[0], MAX_HEAD_WIDTH, head_width, panels.keys, positions, *scores, ROW);
    // Query q finds the first key's distance in column `positions - 1 - q`, and the others after
    // it.
    Size own = positions - 1 - first_query, start = (own - (rows - 1)) / PANEL * PANEL;
    multiply(*queries[1], MAX_HEAD_WIDTH, head_width, panels.distances + start * head_width,
             own + positions - start, *distance_scores, ROW);
    for (Size row = 0; row < rows; row++) {
        totals[row] = weigh(scores[row], distance_scores[row] + own - row - start, positions);
    }
    ALIGNED float mixed[TILE_ROWS][MAX_HEAD_WIDTH];
    multiply(*scores, ROW, positions, panels.values, head_width, *mixed, MAX_HEAD_WIDTH);
    for (Size row = 0; row < rows; row++) {
        float *out = job->out + (first_query + row) * width + head * head_width;
        for (Size at = 0; at < head_width; at += LANES) {
            store_some(out + at, head_width - at, load(mixed[row] + at) / totals[row]);
        }
    }
}

static void attend_block(const void *arguments, Size index) {
    const Attention *job = arguments;
    Size blocks = steps_in(job->positions, QUERIES_PER_TASK);
    Size first = index % blocks * QUERIES_PER_TASK;
    for (Size at = first; at < least(job->positions, first + QUERIES_PER_TASK); at += TILE_ROWS) {
        attend_tile(job, index / blocks, at);
    }
}

EXPORT bool relative_attention(Team *team, const void *arguments) {
    const Attention *job = arguments;
    if (job->heads * floats_per_head(job) > job->scratch_floats) return false;
    share_out(team, pack_head, job, job->heads);
    share_out(team, attend_block, job, job->heads * steps_in(job->positions, QUERIES_PER_TASK));
    return true;
}
