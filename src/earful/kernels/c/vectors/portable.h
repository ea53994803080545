// Any little-endian CPU. The compiler maps these generic vectors to the instructions that it has.
// Products are added up in 16 bits, as with AVX2, because 16-bit multiplication is cheap
// everywhere.
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 4
#define SUMS_IN_16_BITS 1
#define LOWEST_LEVEL 0

#include "types.h"

typedef int16_t Halves __attribute__((vector_size(4 * LANES)));
typedef uint16_t HalfBits __attribute__((vector_size(4 * LANES)));

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

INLINE Floats either(Ints is_first, Floats first, Floats second) {
    return (Floats)((is_first & (Ints)first) | (~is_first & (Ints)second));
}

INLINE Floats larger(Floats a, Floats b) { return either(a > b, a, b); }
INLINE Floats smaller(Floats a, Floats b) { return either(a < b, a, b); }

INLINE Ints in_register(Ints value) { return value; }

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) {
    (void)sum;
    HalfBits even = ((HalfBits)levels & 255) * (HalfBits)((Halves)((HalfBits)factors << 8) >> 8);
    HalfBits odd = ((HalfBits)levels >> 8) * (HalfBits)((Halves)factors >> 8);
    return (Ints)(even + odd);
}

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    return (Ints)((HalfBits)partial + (HalfBits)dot_open(partial, levels, factors));
}

INLINE Ints dot_close(Ints sum, Ints partial) {
    return sum + (partial >> 16) + ((Ints)((Bits)partial << 16) >> 16);
}
