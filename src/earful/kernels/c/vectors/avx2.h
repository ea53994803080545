// x86 with AVX2 and FMA.
//
// AVX2 multiplies bytes into 16-bit sums, and widening those costs a second multiplication. So
// several products are added up in 16 bits first, and the signed side is scaled to make them fit.
#include <immintrin.h>

#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define SUMS_IN_16_BITS 1
#define LOWEST_LEVEL 0

#include "types.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }

// Without this, the compiler reloads and reorders until memory, not multiplication, is the limit.
INLINE Ints in_register(Ints value) {
    __asm__ volatile("" : "+x"(value));
    return value;
}

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) {
    (void)sum;
    return in_register((Ints)_mm256_maddubs_epi16((__m256i)levels, (__m256i)factors));
}

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    __m256i products = _mm256_maddubs_epi16((__m256i)levels, (__m256i)factors);
    return in_register((Ints)_mm256_add_epi16((__m256i)partial, products));
}

INLINE Ints dot_close(Ints sum, Ints partial) {
    return sum + (Ints)_mm256_madd_epi16((__m256i)partial, _mm256_set1_epi16(1));
}
