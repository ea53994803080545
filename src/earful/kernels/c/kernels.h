// What the operations share: how they are called, their limits, and their threads.
//
// An operation is an exported function that takes the team and a struct of arguments. Every field
// of that struct has 8 bytes, and Python fills them in order. Python checks the shapes. An
// operation checks the indices that it reads from memory, and returns false if one is out of range.
#pragma once

#include "vectors.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

// These bound the arrays on the stack.
#define MAX_WIDTH 16384
#define MAX_HEAD_WIDTH 256
#define MAX_STATE_WIDTH 2048
#define MAX_SLOTS 2048

// Where a token of a decoder's pass belongs.
typedef struct {
    int32_t row, position;
} Place;

INLINE bool are_inside(const Place *places, Size count, Size rows, Size positions) {
    for (const Place *place = places; place < places + count; place++) {
        if (place->row < 0 || place->row >= rows) return false;
        if (place->position < 0 || place->position >= positions) return false;
    }
    return true;
}

typedef struct Team Team;
typedef void Task(const void *arguments, Size index);

// Runs `task` for each index below `count`, on this thread and on the team's free ones. No task
// reads what another one writes, so results do not depend on the number of threads.
void share_out(Team *team, Task *task, const void *arguments, Size count);

// How many threads may work on a call that starts now.
Size team_size(const Team *team);
