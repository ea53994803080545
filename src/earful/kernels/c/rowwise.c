// Operations that compute each row of their result on its own, with no matrix product.
#include "rowwise.h"

#include "linear.h"

#define ROWS_PER_TASK 32

typedef struct {
    RowWork *work;
    const void *arguments;
    Size rows;
} Rows;

static void work_on_rows(const void *arguments, Size index) {
    const Rows *job = arguments;
    Size stop = least(job->rows, (index + 1) * ROWS_PER_TASK);
    for (Size row = index * ROWS_PER_TASK; row < stop; row++) job->work(job->arguments, row);
}

bool for_each_row(Team *team, RowWork *work, const void *arguments, Size rows) {
    share_out(team, work_on_rows, &(Rows){work, arguments, rows}, steps_in(rows, ROWS_PER_TASK));
    return true;
}

typedef struct {
    const float *x;
    Size rows, width;
    const float *gains_and_shifts;
    float *out;
} Norm;

static void normalise_row(const void *arguments, Size row) {
    const Norm *norm = arguments;
    Size width = norm->width;
    const float *x = norm->x + row * width, *gains = norm->gains_and_shifts;
    Floats sums = {0}, squares = {0};
    for (Size at = 0; at < width; at += LANES) sums += load_some(x + at, width - at, 0);
    float mean = sum_of(sums) / width;
    for (Size at = 0; at < width; at += LANES) {
        Floats centred = load_some(x + at, width - at, mean) - mean;
        squares = multiply_add(centred, centred, squares);
    }
    float inverse_deviation = 1 / sqrtf(sum_of(squares) / width + NORM_EPSILON);
    for (Size at = 0; at < width; at += LANES) {
        Size left = width - at;
        Floats values = (load_some(x + at, left, 0) - mean) * inverse_deviation;
        Floats gain = load_some(gains + at, left, 0),
               shift = load_some(gains + width + at, left, 0);
        store_some(norm->out + row * width + at, left, multiply_add(values, gain, shift));
    }
}

EXPORT bool normalise(Team *team, const void *arguments) {
    return for_each_row(team, normalise_row, arguments, ((const Norm *)arguments)->rows);
}

typedef struct {
    const float *x;
    Size rows, width;  // of the result, which is half as wide as x
    float *out;
} Gate;

static void gate_row(const void *arguments, Size row) {
    const Gate *job = arguments;
    Size width = job->width;
    const float *values = job->x + 2 * row * width, *gates = values + width;
    for (Size at = 0; at < width; at += LANES) {
        Size left = width - at;
        Floats gated = load_some(values + at, left, 0) * sigmoid(load_some(gates + at, left, 0));
        store_some(job->out + row * width + at, left, gated);
    }
}

EXPORT bool gate(Team *team, const void *arguments) {
    return for_each_row(team, gate_row, arguments, ((const Gate *)arguments)->rows);
}

typedef struct {
    const float *x;
    Size rows, width;
    float *out;
} Rectifier;

static void rectify_row(const void *arguments, Size row) {
    const Rectifier *job = arguments;
    for (Size at = row * job->width, left = job->width; left > 0; at += LANES, left -= LANES) {
        store_some(job->out + at, left, larger(all(0), load_some(job->x + at, left, 0)));
    }
}

EXPORT bool rectify(Team *team, const void *arguments) {
    return for_each_row(team, rectify_row, arguments, ((const Rectifier *)arguments)->rows);
}

typedef struct {
    const float *sums, *cells;
    Size rows, width;
    float *new_hidden, *new_cells;
} Lstm;

INLINE Floats tangent(Floats x) { return 2 * sigmoid(2 * x) - 1; }

static void lstm_row(const void *arguments, Size row) {
    const Lstm *job = arguments;
    Size width = job->width;
    for (Size at = 0; at < width; at += LANES) {
        Size left = width - at, own = row * width + at;
        const float *sums = job->sums + 4 * row * width + at;
        Floats admit = sigmoid(load_some(sums, left, 0));
        Floats keep = sigmoid(load_some(sums + width, left, 0));
        Floats proposed = tangent(load_some(sums + 2 * width, left, 0));
        Floats show = sigmoid(load_some(sums + 3 * width, left, 0));
        Floats cells = keep * load_some(job->cells + own, left, 0) + admit * proposed;
        store_some(job->new_cells + own, left, cells);
        store_some(job->new_hidden + own, left, show * tangent(cells));
    }
}

EXPORT bool lstm(Team *team, const void *arguments) {
    return for_each_row(team, lstm_row, arguments, ((const Lstm *)arguments)->rows);
}

typedef struct {
    const float *x;
    Size x_rows, width;
    const int32_t *indices;  // for each row of the result, the row of x under each tap, or -1
    Size rows, taps;
    const float *taps_and_bias;
    Size activation;
    float *out;
} Convolution;

// Several vectors at once, since each sum must wait for its last tap.
INLINE void convolve_columns(const Convolution *job, Size row, Size first, int vectors, Size left) {
    const int32_t *indices = job->indices + row * job->taps;
    const float *bias = job->taps_and_bias + job->taps * job->width + first;
    Floats sums[TILE_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) sums[v] = load_some(bias + v * LANES, left, 0);
    for (Size tap = 0; tap < job->taps; tap++) {
        if (indices[tap] < 0) continue;
        const float *x = job->x + indices[tap] * job->width + first;
        const float *weights = job->taps_and_bias + tap * job->width + first;
        UNROLLED for (int v = 0; v < vectors; v++) {
            Floats values = load_some(x + v * LANES, left, 0);
            sums[v] = multiply_add(values, load_some(weights + v * LANES, left, 0), sums[v]);
        }
    }
    activate(sums, vectors, job->activation);
    UNROLLED for (int v = 0; v < vectors; v++) {
        store_some(job->out + row * job->width + first + v * LANES, left, sums[v]);
    }
}

static void convolve_row(const void *arguments, Size row) {
    const Convolution job = *(const Convolution *)arguments;
    Size at = 0;
    for (; at + PANEL <= job.width; at += PANEL)
        convolve_columns(&job, row, at, TILE_VECTORS, LANES);
    for (; at < job.width; at += LANES) convolve_columns(&job, row, at, 1, job.width - at);
}

EXPORT bool convolve(Team *team, const void *arguments) {
    const Convolution *job = arguments;
    for (Size at = 0; at < job->rows * job->taps; at++) {
        if (job->indices[at] < -1 || job->indices[at] >= job->x_rows) return false;
    }
    return for_each_row(team, convolve_row, job, job->rows);
}
