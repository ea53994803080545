// 64-bit Arm with the dot product extension. It multiplies signed by signed bytes, so levels run
// from -128 here.
#include <arm_neon.h>

#define LANES 4
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define SUMS_IN_16_BITS 0
#define LOWEST_LEVEL (-128)

#include "types.h"

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats larger(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return vminq_f32(a, b); }

INLINE Ints in_register(Ints value) { return value; }

INLINE Ints dot_next(Ints partial, Ints levels, Ints factors) {
    return vdotq_s32(partial, (int8x16_t)levels, (int8x16_t)factors);
}

INLINE Ints dot_open(Ints sum, Ints levels, Ints factors) { return dot_next(sum, levels, factors); }

INLINE Ints dot_close(Ints sum, Ints partial) {
    (void)sum;
    return partial;
}
