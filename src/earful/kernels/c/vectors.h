// The vector helpers in which every algorithm is written.
//
// The library is compiled once for each path, with VECTORS naming that path's header. It defines:
// - LANES, and the TILE_ROWS by TILE_VECTORS sums that fit in the registers;
// - multiply_add, larger and smaller, and in_register, which is a hint to the compiler;
// - dot_open, dot_next and dot_close. They treat each lane as a quad of four bytes, multiply a
//   quad of levels by a quad of signed factors, and add the four products to the lane's sum.
//   Levels are the 256 integers from LOWEST_LEVEL on. With SUMS_IN_16_BITS, whatever is added
//   between an open and its close must fit in 16 bits, for each half of the quad.
// A path with a matrix unit also defines MATRIX_ROWS and dot_matrix.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include VECTORS

#ifndef UNROLLED  // slow test builds leave it empty
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define CACHE_LINE_BYTES 64
// A vector that lies across two cache lines is slower to store and to load.
#define ALIGNED _Alignas(CACHE_LINE_BYTES)
#define LOG2_E 1.44269504f
#define NO_SCORE (-1e30f)  // stands for minus infinity, and can be subtracted from itself

typedef int64_t Size;

INLINE Size least(Size a, Size b) { return a < b ? a : b; }
INLINE Size steps_in(Size count, Size step) { return (count + step - 1) / step; }
INLINE Size padded(Size count, Size step) { return steps_in(count, step) * step; }

INLINE Floats all(float value) { return value - (Floats){0}; }
INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
INLINE Floats magnitude(Floats values) { return (Floats)((Ints)values & INT32_MAX); }

INLINE Floats load(const float *from) {
    Floats values;
    memcpy(&values, from, sizeof values);
    return values;
}

INLINE void store(float *to, Floats values) { memcpy(to, &values, sizeof values); }

// Loads at most `available` values. The other lanes get `filler`.
INLINE Floats load_some(const float *from, Size available, float filler) {
    if (available >= LANES) return load(from);
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane < available ? from[lane] : filler;
    return load(lanes);
}

// Loads at most `available` values. The other lanes get zero.
INLINE Floats load_float16s(const void *from, Size available) {
    uint16_t halves __attribute__((vector_size(2 * LANES))) = {0};
    memcpy(&halves, from, least(available, LANES) * sizeof(uint16_t));
    Bits bits = __builtin_convertvector(halves, Bits);
    Floats size = (Floats)((bits & 0x7fff) << 13) * 0x1p112f;  // the exponents' biases differ
    return (Floats)((Bits)size | (bits & 0x8000) << 16);
}

// Channels past `width` read as zero.
INLINE Floats channels_in(const float *values, Size width, Size channel) {
    return channel < width ? load_some(values + channel, width - channel, 0) : all(0);
}

// Stores at most `room` values.
INLINE void store_some(float *to, Size room, Floats values) {
    if (room >= LANES) {
        store(to, values);
    } else if (room > 0) {
        float lanes[LANES];
        store(lanes, values);
        memcpy(to, lanes, room * sizeof(float));
    }
}

// A window's activations outgrow the core's own caches, so they are fetched during the arithmetic.
// The floats may lie past the end of the array.
INLINE void prefetch_floats(const float *array, Size first, Size count) {
    for (size_t byte = 0; byte < count * sizeof(float); byte += CACHE_LINE_BYTES) {
        __builtin_prefetch((const void *)((uintptr_t)array + first * sizeof(float) + byte), 0, 2);
    }
}

INLINE Ints load_quads(const uint8_t *from) {
    Ints quads;
    memcpy(&quads, from, sizeof quads);
    return quads;
}

INLINE void store_quads(uint8_t *to, Ints quads) { memcpy(to, &quads, sizeof quads); }

INLINE Ints repeat_quad(const uint8_t *from) {
    int32_t quad;
    memcpy(&quad, from, sizeof quad);
    return quad + (Ints){0};
}

// Each lane gets the value of the lane that is `distance` away, which is a power of two.
INLINE Floats partners_of(Floats values, int distance) {
    Floats partners;
    UNROLLED for (int lane = 0; lane < LANES; lane++) partners[lane] = values[lane ^ distance];
    return partners;
}

// Lanes are always combined in the same order, so a result is the same on every run.
INLINE float sum_of(Floats values) {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        values += partners_of(values, distance);
    }
    return values[0];
}

INLINE float largest_of(Floats values) {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        values = larger(partners_of(values, distance), values);
    }
    return values[0];
}

INLINE float largest_in(const float *values, Size count) {
    Floats peaks = all(-INFINITY);
    for (Size at = 0; at < count; at += LANES) {
        peaks = larger(peaks, load_some(values + at, count - at, -INFINITY));
    }
    return largest_of(peaks);
}

// Adding this number to a small float rounds it, and leaves the integer in the lowest bits.
#define ROUNDER 12582912.0f

INLINE Floats rounded(Floats values) { return (values + ROUNDER) - ROUNDER; }
INLINE Bits rounded_byte(Floats values) { return (Bits)(values + ROUNDER) & 255; }

INLINE void store_rounded_bytes(uint8_t *to, Floats values) {
    Bytes bytes = __builtin_convertvector(rounded_byte(values), Bytes);
    memcpy(to, &bytes, sizeof bytes);
}

// Rounds four vectors, and gives each lane a quad of its four values.
INLINE Ints rounded_quads(const Floats values[4]) {
    return (Ints)(rounded_byte(values[0]) | rounded_byte(values[1]) << 8 |
                  rounded_byte(values[2]) << 16 | rounded_byte(values[3]) << 24);
}

// 2 to the power of `exponent`, which must not exceed 126. A rough result is right to 1 part in
// 1,000, and any other to 1 part in 100,000.
INLINE Floats power_of_two(Floats exponent, bool is_rough) {
    exponent = larger(all(-126), exponent);
    Floats shifted = exponent + ROUNDER, fraction = exponent - (shifted - ROUNDER);
    Floats series = all(0.0555041f);
    if (!is_rough) {
        series = multiply_add(all(0.00133336f), fraction, all(0.00961813f));
        series = multiply_add(series, fraction, all(0.0555041f));
    }
    series = multiply_add(series, fraction, all(is_rough ? 0.242f : 0.2402265f));
    series = multiply_add(series, fraction, all(0.6931472f));
    series = multiply_add(series, fraction, all(1));
    return series * (Floats)(((Bits)shifted + 127) << 23);
}

INLINE Floats sigmoid(Floats x) {
    return 1 / (1 + power_of_two(smaller(all(126), x * -LOG2_E), false));
}
