// What a Llama-style layer does to each row between its matrix products.
#include "rowwise.h"

typedef struct {
    const float *x;
    Size rows, width;
    const float *epsilon;
    const float *gains;  // or NULL
    Size gains_stride;   // 0 if all rows have the same gains
    float *out;
} RmsNorm;

static void scale_row(const void *arguments, Size row) {
    const RmsNorm job = *(const RmsNorm *)arguments;
    const float *x = job.x + row * job.width;
    Floats squares = {0};
    for (Size at = 0; at < job.width; at += LANES) {
        Floats values = load_some(x + at, job.width - at, 0);
        squares = multiply_add(values, values, squares);
    }
    float inverse_size = 1 / sqrtf(sum_of(squares) / job.width + *job.epsilon);
    for (Size at = 0; at < job.width; at += LANES) {
        Size left = job.width - at;
        Floats values = load_some(x + at, left, 0) * inverse_size;
        if (job.gains) values *= load_some(job.gains + row * job.gains_stride + at, left, 0);
        store_some(job.out + row * job.width + at, left, values);
    }
}

EXPORT bool rms_norm(Team *team, const void *arguments) {
    return for_each_row(team, scale_row, arguments, ((const RmsNorm *)arguments)->rows);
}

typedef struct {
    const float *x;
    Size rows, width, heads, head_width;
    const float *turns;  // for each row: half a head of cosines, and as many sines
    float *out;
} Rotation;

static void rotate_row(const void *arguments, Size row) {
    const Rotation job = *(const Rotation *)arguments;
    Size half = job.head_width / 2, turned = job.heads * job.head_width;
    const float *x = job.x + row * job.width, *turns = job.turns + row * job.head_width;
    float *out = job.out + row * job.width;
    for (Size at = 0; at < half; at += LANES) {
        Size left = half - at;
        Floats cosines = load_some(turns + at, left, 0);
        Floats sines = load_some(turns + half + at, left, 0);
        for (Size own = at; own < turned; own += job.head_width) {
            Floats first = load_some(x + own, left, 0), second = load_some(x + own + half, left, 0);
            store_some(out + own, left, first * cosines - second * sines);
            store_some(out + own + half, left, second * cosines + first * sines);
        }
    }
    memcpy(out + turned, x + turned, (job.width - turned) * sizeof(float));
}

EXPORT bool rotate(Team *team, const void *arguments) {
    return for_each_row(team, rotate_row, arguments, ((const Rotation *)arguments)->rows);
}

typedef struct {
    const float *x;
    Size rows, width;  // of the result, which is half as wide as x
    float *out;
} SwiGlu;

static void swiglu_row(const void *arguments, Size row) {
    const SwiGlu job = *(const SwiGlu *)arguments;
    const float *x = job.x + 2 * row * job.width;
    for (Size at = 0; at < job.width; at += LANES) {
        Size left = job.width - at;
        Floats gates = load_some(x + at, left, 0), values = load_some(x + job.width + at, left, 0);
        store_some(job.out + row * job.width + at, left, gates * sigmoid(gates) * values);
    }
}

EXPORT bool swiglu(Team *team, const void *arguments) {
    return for_each_row(team, swiglu_row, arguments, ((const SwiGlu *)arguments)->rows);
}
