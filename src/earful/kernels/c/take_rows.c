// Copies chosen rows of a matrix. The index -1 gives a row of zeros.
#include "kernels.h"

#define ROWS_PER_TASK 256

typedef struct {
    const float *x;
    Size rows, width;
    const int32_t *indices;
    Size count;
    float *out;
} Take;

static void copy_rows(const void *arguments, Size index) {
    const Take *take = arguments;
    size_t bytes = take->width * sizeof(float);
    Size stop = least(take->count, (index + 1) * ROWS_PER_TASK);
    for (Size at = index * ROWS_PER_TASK; at < stop; at++) {
        float *to = take->out + at * take->width;
        if (take->indices[at] < 0) {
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
    share_out(team, copy_rows, take, steps_in(take->count, ROWS_PER_TASK));
    return true;
}
