// x86 with AVX-VNNI but no AVX-512, such as Alder Lake and the N100. It multiplies as avx512.h
// does, at half the width.
#ifdef EMULATED
// Tests run this path on CPUs that lack it, with SIMDe standing in for the one new instruction.
#include <simde/x86/avx512/dpbusd.h>
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#else
#include <immintrin.h>
#endif

#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define SUMS_IN_16_BITS 0
#define LOWEST_LEVEL 0

#include "types.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }

INLINE Ints in_register(Ints value) {
    __asm__ volatile("" : "+x"(value));
    return value;
}

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    return in_register(
        (Ints)_mm256_dpbusd_avx_epi32((__m256i)partial, (__m256i)levels, (__m256i)factors));
}

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) { return dot_next(sum, levels, factors); }

INLINE Ints dot_close(Ints sum, Ints partial) {
    (void)sum;
    return partial;
}
