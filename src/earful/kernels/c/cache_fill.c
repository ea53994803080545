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
    ALIGNED uint8_t levels[MAX_HEAD_WIDTH];
    Size depth = cached->depth, slots = cached->slots;
    cached->key_steps[slot] = round_position(keys, position, key_means, depth, levels);
    uint8_t *key = cached->keys + slot / PANEL * PANEL * depth + slot % PANEL * 4;
    for (Size at = 0; at < depth; at += 4) memcpy(key + at * PANEL, levels + at, 4);
    cached->value_steps[slot] =
        round_position(values, position, cached->value_means, depth, levels);
    // This slot has one byte in each channel's quad. The other three belong to its neighbours.
    uint32_t shift = slot % 4 * 8;
    uint8_t *value = cached->values + slot / 4 * PANEL_QUAD_BYTES;
    for (Size at = 0; at < depth; at += LANES) {
        uint8_t *quads = value + at / PANEL * PANEL * slots + at % PANEL * 4;
        Bytes own;
        memcpy(&own, levels + at, sizeof own);
        Bits others = (Bits)load_quads(quads) & ~(255u << shift);
        store_quads(quads, (Ints)(others | __builtin_convertvector(own, Bits) << shift));
    }
}

static void fill_head(const void *arguments, Size head) {
    const Fill *fill = arguments;
    CachedHead cached = cached_head(&fill->cache, fill->row, head);
    Size width = fill->cache.heads * cached.width;
    Head keys = {fill->packed + head * cached.width, 2 * width, cached.width};
    Head values = {keys.first + width, 2 * width, cached.width};
    ALIGNED float key_means[MAX_HEAD_WIDTH];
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
