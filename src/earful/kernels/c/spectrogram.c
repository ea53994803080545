// A log-mel spectrogram. Each lane of a vector takes one frame through the Fourier transform.
#include "kernels.h"

#define FFT_SAMPLES 512  // this must match spectrogram.py
#define POINTS (FFT_SAMPLES / 2)
#define LN_2 0.693147181f
#define BITS_OF_ROOT_HALF 0x3f3504f3

typedef struct {
    float real, imaginary;
} Turn;

typedef struct {
    Floats real, imaginary;
} Point;

typedef struct {
    int32_t first, stop;  // the bins outside them have no weight
} Band;

typedef struct {
    const Turn *turns;        // by 0 to POINTS steps of a circle that has FFT_SAMPLES, clockwise
    const int32_t *reversed;  // each index below POINTS, with its bits in reverse order
    const float *filters;     // by band and bin
    const Band *bands;
    Size band_count;
    const float *samples;
    Size frames, hop;
    const float *taper;
    const float *floors;  // they are added to each energy, and to each deviation
    float *out;
} Spectrogram;

INLINE Point turned(Point point, Turn turn) {
    return (Point){point.real * turn.real - point.imaginary * turn.imaginary,
                   point.real * turn.imaginary + point.imaginary * turn.real};
}

// Of positive numbers. `x - x` lets infinity and NaN through, as NaN.
INLINE Floats logarithm(Floats x) {
    Ints exponent = (Ints)((Bits)x - BITS_OF_ROOT_HALF) >> 23;
    Floats near_one = (Floats)((Bits)x - ((Bits)exponent << 23));
    Floats z = (near_one - 1) / (near_one + 1), square = z * z;
    Floats series = ((square * (2.0f / 7) + 2.0f / 5) * square + 2.0f / 3) * square + 2;
    return to_floats(exponent) * LN_2 + z * series + (x - x);
}

// A real signal needs only half the points: its even samples are their real parts.
static void transform(const Spectrogram *op, Size first_frame, Point points[POINTS]) {
    for (int lane = 0; lane < LANES; lane++) {
        const float *frame = op->samples + least(first_frame + lane, op->frames - 1) * op->hop;
        for (int at = 0; at < POINTS; at++) {
            float *point = (float *)&points[op->reversed[at]];
            point[lane] = frame[2 * at] * op->taper[2 * at];
            point[LANES + lane] = frame[2 * at + 1] * op->taper[2 * at + 1];
        }
    }
    for (int half = 1; half < POINTS; half *= 2) {
        for (int place = 0; place < half; place++) {
            Turn turn = op->turns[place * (POINTS / half)];
            for (int at = place; at < POINTS; at += 2 * half) {
                Point a = points[at], b = turned(points[at + half], turn);
                points[at] = (Point){a.real + b.real, a.imaginary + b.imaginary};
                points[at + half] = (Point){a.real - b.real, a.imaginary - b.imaginary};
            }
        }
    }
}

// A point and its mirror image give the transforms of the even and of the odd samples.
INLINE Floats power_at(const Spectrogram *op, const Point points[POINTS], int bin) {
    Point own = points[bin % POINTS], mirror = points[(POINTS - bin) % POINTS];
    Point even = {own.real + mirror.real, own.imaginary - mirror.imaginary};
    Point odd = {own.imaginary + mirror.imaginary, mirror.real - own.real};
    odd = turned(odd, op->turns[bin]);
    Floats real = even.real + odd.real, imaginary = even.imaginary + odd.imaginary;
    return (real * real + imaginary * imaginary) / 4;
}

static void analyse_frames(const void *arguments, Size index) {
    const Spectrogram *op = arguments;
    Size first = index * LANES, count = least(LANES, op->frames - first);
    Point points[POINTS];
    Floats powers[POINTS + 1];
    transform(op, first, points);
    for (int bin = 0; bin <= POINTS; bin++) powers[bin] = power_at(op, points, bin);
    for (Size band = 0; band < op->band_count; band++) {
        Floats energies = {0};
        for (int bin = op->bands[band].first; bin < op->bands[band].stop; bin++) {
            energies += powers[bin] * op->filters[band * (POINTS + 1) + bin];
        }
        float logs[LANES], *out = op->out + first * op->band_count + band;
        store(logs, logarithm(energies + op->floors[0]));
        for (Size lane = 0; lane < count; lane++) out[lane * op->band_count] = logs[lane];
    }
}

// Values count from the band's first, so that a constant band gets a mean with no rounding error.
// The division would magnify one.
static void standardise_bands(const void *arguments, Size index) {
    const Spectrogram *op = arguments;
    Size width = op->band_count, left = width - index * LANES, size = op->frames * width;
    float *bands = op->out + index * LANES;
    Floats first = load_some(bands, left, 0), sums = {0}, squares = {0};
    for (Size at = 0; at < size; at += width) sums += load_some(bands + at, left, 0) - first;
    Floats mean = sums / (float)op->frames, deviations;
    for (Size at = 0; at < size; at += width) {
        Floats centred = load_some(bands + at, left, 0) - first - mean;
        squares += centred * centred;
    }
    for (int lane = 0; lane < LANES; lane++) {
        deviations[lane] = sqrtf(squares[lane] / (op->frames - 1)) + op->floors[1];
    }
    for (Size at = 0; at < size; at += width) {
        store_some(bands + at, left, (load_some(bands + at, left, 0) - first - mean) / deviations);
    }
}

EXPORT bool spectrogram(Team *team, const void *arguments) {
    const Spectrogram *op = arguments;
    share_out(team, analyse_frames, op, steps_in(op->frames, LANES));
    share_out(team, standardise_bands, op, steps_in(op->band_count, LANES));
    return true;
}
