/* The first launch of attention: it places queries and keys, and stores keys and values in the order of the
 * fragments that will read them. */
#pragma once

#include "common.cuh"

enum { KV_GROUP_VALUES = 32 * KV_TILE_ROWS };

DEVICE uint8_t *kv_tile(const attention_args &a, const pass_segment &s, uint32_t kv_head, uint32_t tile)
{
    constexpr uint32_t PAGE_TILES = SPRIG_PAGE_ROWS / KV_TILE_ROWS;
    uint32_t page = fetch<uint32_t>(a.pass.pages + s.first_page + tile / PAGE_TILES);
    return a.layer + page * a.page_bytes + (size_t)(kv_head * PAGE_TILES + tile % PAGE_TILES) * 2 * a.half_bytes;
}

/* A lane reads 8 neighbouring values of one key, or one value at 8 neighbouring positions. */
DEVICE uint32_t key_index(uint32_t position, uint32_t i)
{
    return i / 32 * KV_GROUP_VALUES + position * 32 + i % 32;
}

DEVICE uint32_t value_index(uint32_t position, uint32_t i)
{
    return i * KV_TILE_ROWS + position;
}

DEVICE uint32_t kv_scale_offset(const attention_args &a, uint32_t position, uint32_t group)
{
    return a.groups * KV_GROUP_VALUES + 4 * (group * KV_TILE_ROWS + position);
}

/* This thread's value of a head, normalised and turned. */
DEVICE float place(const attention_args &a, const float *head, const float *gains, uint32_t position)
{
    uint32_t i = threadIdx.x, half = a.rotary_width / 2;
    bool inside = i < a.width, turns = i < a.rotary_width;
    uint32_t other = i < half ? i + half : i - half;
    float x = inside ? fetch<float>(head + i) : 0, partner = turns ? fetch<float>(head + other) : 0;
    float frequency = turns ? fetch<float>(a.frequencies + min(i, other)) : 0;
    if (gains) {
        float gain = inside ? fetch<float>(gains + i) : 0, partner_gain = turns ? fetch<float>(gains + other) : 0;
        float scale = rsqrtf(sum_over_block(x * x) / (float)a.width + a.epsilon);
        x *= gain * scale;
        partner *= partner_gain * scale;
    }
    if (!turns) return x;
    /* Angles reach millions of radians, which a float cannot reduce. */
    double circles = (double)((float)position * frequency) * 0.15915494309189535;
    float sine, cosine;
    sincospif(2 * (float)(circles - rint(circles)), &sine, &cosine);
    return fmaf(x, cosine, (i < half ? -partner : partner) * sine);
}

/* A block for each row and each key, value or query head, in that order, with a thread for each value. */
KERNEL(append, attention_args, SPRIG_MAX_HEAD_WIDTH, 1)
{
    uint32_t index = 0, i = threadIdx.x;
    while (blockIdx.y - a.pass.segments[index].first_row >= a.pass.segments[index].rows)
        if (++index == a.pass.most_segments) return;
    const pass_segment s = a.pass.segments[index];
    uint32_t position = s.position + blockIdx.y - s.first_row, in_tile = position % KV_TILE_ROWS;
    bool is_query = blockIdx.x >= 2 * a.kv_heads, is_key = blockIdx.x < a.kv_heads;
    uint32_t kv_head = blockIdx.x % a.kv_heads;
    size_t head = is_query ? (size_t)blockIdx.y * a.heads + blockIdx.x - 2 * a.kv_heads
                           : (size_t)blockIdx.y * a.kv_heads + kv_head;
    uint8_t *half = kv_tile(a, s, kv_head, position / KV_TILE_ROWS) + (is_key ? 0 : a.half_bytes);

    float x = 0;
    if (is_query || is_key)
        x = place(a, (is_key ? a.key : a.query) + head * a.width, is_key ? a.key_gains : a.query_gains, position);
    else if (i < a.width)
        x = fminf(fmaxf(fetch<float>(a.value + head * a.width + i), -1e38F), 1e38F);

    uint32_t at = is_key ? key_index(in_tile, i) : value_index(in_tile, i);
    if (is_query) {
        a.queries[head * blockDim.x + i] = (uint16_t)pack_bf16(x, 0);
    } else if (a.is_int8) {
        float largest = max_across<WARP>(fabsf(x));
        half[at] = (uint8_t)quantise(x, largest);
        if (lane() == 0) store(half + kv_scale_offset(a, in_tile, warp()), largest / 127);
    } else {
        store(half + 2 * at, (uint16_t)pack_bf16(x, 0));
    }
}
