// x86 with AVX-512 and VNNI, whose byte multiplication adds straight into 32 bits.
#ifdef EMULATED
// Tests run this path on CPUs that lack it, with SIMDe standing in for the instructions.
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define SUMS_IN_16_BITS 0
#define LOWEST_LEVEL 0

#include "types.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }

INLINE Ints in_register(Ints value) { return value; }

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    return (Ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)levels, (__m512i)factors);
}

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) { return dot_next(sum, levels, factors); }

INLINE Ints dot_close(Ints sum, Ints partial) {
    (void)sum;
    return partial;
}
