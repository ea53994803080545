// x86 with AVX-512 but no VNNI, such as Skylake. It multiplies as avx2.h does, at twice the width.
#ifdef EMULATED
// Tests run this path on CPUs that lack it, with SIMDe standing in for the instructions.
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
// Some SIMDe releases give this alias four arguments instead of two.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#else
#include <immintrin.h>
#endif

#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define SUMS_IN_16_BITS 1
#define LOWEST_LEVEL 0

#include "types.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }

// Without this, the compiler reloads and reorders until memory, not multiplication, is the limit.
INLINE Ints in_register(Ints value) {
#ifndef EMULATED
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) {
    (void)sum;
    return in_register((Ints)_mm512_maddubs_epi16((__m512i)levels, (__m512i)factors));
}

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    __m512i products = _mm512_maddubs_epi16((__m512i)levels, (__m512i)factors);
    return in_register((Ints)_mm512_add_epi16((__m512i)partial, products));
}

INLINE Ints dot_close(Ints sum, Ints partial) {
    return sum + (Ints)_mm512_madd_epi16((__m512i)partial, _mm512_set1_epi16(1));
}
