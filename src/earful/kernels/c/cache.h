// A decoder layer's keys and values, in 8 bits, for every row of the batch.
#pragma once

#include "heads.h"

// The arrays' shapes are in `NativeCache`, in cache.py.
typedef struct {
    Size rows, heads, head_width;
    Size slots;  // positions in a row, padded to whole panels
    uint8_t *keys, *values;
    float *steps, *value_means, *log_weights;
    int32_t *lengths;
} Cache;

// One head of one row. Both arrays are panels of levels, in the order in which they are read.
typedef struct {
    Size width, depth, slots;  // depth is the width, padded to whole panels
    uint8_t *keys;             // a panel has PANEL positions, and a quad has four channels
    uint8_t *values;           // a panel has PANEL channels, and a quad has four positions
    float *key_steps, *value_steps, *log_weights;  // for each position
    float *value_means;                            // for each channel
} CachedHead;

INLINE CachedHead cached_head(const Cache *cache, Size row, Size head) {
    Size depth = padded(cache->head_width, PANEL), slots = cache->slots;
    Size index = row * cache->heads + head;
    return (CachedHead){
        .width = cache->head_width,
        .depth = depth,
        .slots = slots,
        .keys = cache->keys + index * slots * depth,
        .values = cache->values + index * slots * depth,
        .key_steps = cache->steps + 2 * index * slots,
        .value_steps = cache->steps + (2 * index + 1) * slots,
        .log_weights = cache->log_weights + row * slots,
        .value_means = cache->value_means + index * depth,
    };
}

// Rounds the key and the value at `position` of their heads into `slot`.
void store_slot(const CachedHead *cached, Size slot, Head keys, Head values, Size position,
                const float *key_means);
