// What the 8-bit and the float matrix products share: reading a row, and finishing a tile.
#pragma once

#include "dots.h"
#include "kernels.h"

#define NORM_EPSILON 1e-5f

enum { NO_ACTIVATION, GELU, SILU, RELU };

// out = activation(x @ weights + bias) + residual, where x may first get a layer norm.
typedef struct {
    // Groups are layers side by side. Their parts of each array stand one after the other, and in
    // a row of `x` or `out` side by side. The next three sizes are those of one group.
    Size groups, inputs, outputs;
    Size depth;                   // the inputs, padded with zeros
    Size is_normalised;           // whether each row is first brought to mean 0 and variance 1
    const float *gains, *shifts;  // then applied to each input
    const uint8_t *panels;        // the weights, in the order in which the inner loop reads them
    const float *scales, *factor_sums, *bias;  // for each output, padded to whole panels
    const float *x;
    Size rows, activation;
    const float *residual;  // or NULL
    float *out;
    uint8_t *scratch;    // the prepared rows
    Size scratch_bytes;  // of one group
} Linear;

INLINE Size first_input(const Linear *layer, Size row) {
    return row * layer->groups * layer->inputs;
}

INLINE Size first_output(const Linear *layer, Size row) {
    return row * layer->groups * layer->outputs;
}

// Writes the `depth` values that the weights of a layer multiply.
INLINE void read_row(const Linear *layer, Size row, float *to) {
    const float *x = layer->x + first_input(layer, row);
    Size width = layer->inputs;
    float mean = 0, inverse_deviation = 1;
    if (layer->is_normalised) {
        Floats sums = {0}, squares = {0};
        for (Size at = 0; at < width; at += LANES) sums += load_some(x + at, width - at, 0);
        mean = sum_of(sums) / width;
        for (Size at = 0; at < width; at += LANES) {
            Floats centred = load_some(x + at, width - at, mean) - mean;
            squares = multiply_add(centred, centred, squares);
        }
        inverse_deviation = 1 / sqrtf(sum_of(squares) / width + NORM_EPSILON);
    }
    for (Size at = 0; at < layer->depth; at += LANES) {
        Floats values = at < width ? load_some(x + at, width - at, 0) : all(0);
        values = (values - mean) * inverse_deviation;
        store(to + at, multiply_add(values, load(layer->gains + at), load(layer->shifts + at)));
    }
}

// In its tanh form, which is within 0.0005 of the exact one.
INLINE Floats gelu(Floats x) {
    Floats slope = multiply_add(x * x, all(-0.0713548f * LOG2_E), all(-1.5957691f * LOG2_E));
    return x / (1 + power_of_two(smaller(all(126), x * slope), false));
}

// With several vectors under one branch, the CPU works on one while it waits for another.
INLINE void activate(Floats *values, int count, Size activation) {
    if (activation == GELU) {
        UNROLLED for (int v = 0; v < count; v++) values[v] = gelu(values[v]);
    } else if (activation == SILU) {
        UNROLLED for (int v = 0; v < count; v++) values[v] *= sigmoid(values[v]);
    } else if (activation == RELU) {
        UNROLLED for (int v = 0; v < count; v++) values[v] = larger(all(0), values[v]);
    }
}

INLINE void store_row(const Linear *layer, Size first, Size room, Floats values[TILE_VECTORS]) {
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
        Size at = first + v * LANES, left = room - v * LANES;
        if (left <= 0) continue;
        if (layer->residual) values[v] += load_some(layer->residual + at, left, 0);
        store_some(layer->out + at, left, values[v]);
    }
}

// Stores one row of a tile, which already includes the bias.
INLINE void finish(const Linear *layer, Size row, Size panel, Floats values[TILE_VECTORS]) {
    Size room = layer->outputs - panel * PANEL, first = first_output(layer, row) + panel * PANEL;
    activate(values, TILE_VECTORS, layer->activation);
    if (room >= PANEL) {
        store_row(layer, first, PANEL, values);  // a constant, so the compiler drops the checks
    } else {
        store_row(layer, first, room, values);
    }
}

typedef void RowPreparation(const Linear *layer, Size row);
typedef void TileProduct(const Linear *layer, Size first_row, Size rows, Size panel, Ahead ahead);

typedef struct {
    RowPreparation *prepare;
    TileProduct *multiply;
    Size tile_rows;     // the most that `multiply` takes
    Size weight_bytes;  // of one weight
} Method;

// Prepares every row, and then multiplies every tile, on all threads.
void multiply_tiles(Team *team, const Linear *layer, Method method);
