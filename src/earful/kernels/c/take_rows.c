// Copies rows of a matrix: chosen ones, where the index -1 gives zeros, or all of them.
#include "kernels.h"

#define VALUES_PER_TASK 16384

typedef struct {
    const float *x;
    Size rows, width;
    const int32_t *indices;
    Size count;
    float *out;
} Take;

static Size rows_per_task(const Take *take) { return steps_in(VALUES_PER_TASK, take->width); }

static void copy_rows(const void *arguments, Size index) {
    const Take *take = arguments;
    size_t bytes = take->width * sizeof(float);
    Size first = index * rows_per_task(take),
         stop = least(take->count, first + rows_per_task(take));
    for (Size at = first; at < stop; at++) {
        float *to = take->out + at * take->width;
        if (take->width == 1) {  // a call would cost many times as much
            *to = take->indices[at] < 0 ? 0 : take->x[take->indices[at]];
        } else if (take->indices[at] < 0) {
            memset(to, 0, bytes);
        } else {
            memcpy(to, take->x + take->indices[at] * take->width, bytes);
        }
    }
}

EXPORT bool take_rows(Team *team, const void *arguments) {
    const Take *take = arguments;
    for (Size at = 0; at < take->count; at++) {
        if (take->indices[at] < -1 || take->indices[at] >= take->rows) return false;
    }
    share_out(team, copy_rows, take, steps_in(take->count, rows_per_task(take)));
    return true;
}

typedef struct {
    const float *x;
    Size rows, width;
    float *out;
    Size first_row;  // of `out`
} Put;

EXPORT bool put_rows(Team *team, const void *arguments) {
    (void)team;
    const Put *put = arguments;
    memcpy(put->out + put->first_row * put->width, put->x, put->rows * put->width * sizeof(float));
    return true;
}
