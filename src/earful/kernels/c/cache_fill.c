// Puts a window's keys and values into one row of a cache.
#include "cache.h"

typedef struct {
    Cache cache;
    Size row, positions;
    const float *packed;  // for each position: its keys, then its values
    const float *log_weights;
} Fill;

void store_slot(const CachedHead *cached, Size slot, Head keys, Head values, Size position,
                const float *key_means) {
    uint8_t levels[MAX_HEAD_WIDTH];
    Size depth = cached->depth, slots = cached->slots;
    cached->key_steps[slot] = round_position(keys, position, key_means, depth, levels);
    uint8_t *key = cached->keys + slot / PANEL * PANEL * depth + slot % PANEL * 4;
    for (Size at = 0; at < depth; at += 4) memcpy(key + at * PANEL, levels + at, 4);
    cached->value_steps[slot] =
        round_position(values, position, cached->value_means, depth, levels);
    uint8_t *value = cached->values + slot / 4 * PANEL_QUAD_BYTES + slot % 4;
    for (Size start = 0; start < depth; start += PANEL) {
        UNROLLED for (int at = 0; at < PANEL; at++) value[start * slots + 4 * at] =
            levels[start + at];
    }
}

static void fill_head(const void *arguments, Size head) {
    const Fill *fill = arguments;
    CachedHead cached = cached_head(&fill->cache, fill->row, head);
    Size width = fill->cache.heads * cached.width;
    Head keys = {fill->packed + head * cached.width, 2 * width, cached.width};
    Head values = {keys.first + width, 2 * width, cached.width};
    float key_means[MAX_HEAD_WIDTH];
    find_means(keys, fill->positions, cached.depth, key_means);
    find_means(values, fill->positions, cached.depth, cached.value_means);
    for (Size slot = 0; slot < fill->positions; slot++) {
        store_slot(&cached, slot, keys, values, slot, key_means);
    }
}

EXPORT bool cache_fill(Team *team, const void *arguments) {
    const Fill *fill = arguments;
    const Cache *cache = &fill->cache;
    cache->lengths[fill->row] = (int32_t)fill->positions;
    memcpy(cache->log_weights + fill->row * cache->slots, fill->log_weights,
           fill->positions * sizeof(float));
    share_out(team, fill_head, fill, cache->heads);
    return true;
}
