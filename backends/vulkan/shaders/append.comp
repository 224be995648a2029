#version 450
// Normalises and turns one key, value or query head of one row. Keys and values go to the cache, and queries to
// scratch memory. A thread has eight neighbouring values.
#extension GL_GOOGLE_include_directive : require
#define THREADS 64
#include "common.glsl"
#include "kv.glsl"
#include "reduce.glsl"
ARGUMENTS(append_arguments);

layout(local_size_x = THREADS) in;
shared float head[PADDED];

// A card's sine is defined only up to pi, so the whole turns are taken off first, exactly, in integers.
float within_a_turn(float angle)
{
    if (angle < 1) return angle;
    const uvec2 TURNS_A_RADIAN = uvec2(0x9391054a, 0x28be60db); // 2^64 / (2 pi)
    uint bits = floatBitsToUint(angle), mantissa = bits & 0x7fffff | 0x800000, shift = 150 - min(bits >> 23, 149);
    uint carried, ignored;
    umulExtended(mantissa, TURNS_A_RADIAN.x, carried, ignored);
    uvec2 turns = row_at(uvec2(carried, 0), mantissa, TURNS_A_RADIAN.y);
    return float(int(turns.x >> shift | turns.y << (32 - shift))) * (6.283185307179586 / 4294967296.0);
}

void load_head(uvec2 source, uvec2 gains, uint number, uint heads)
{
    const uint EACH = (PADDED + THREADS - 1) / THREADS;
    FixedFloats values = FixedFloats(row_at(source, WORKGROUP.y * heads + number, 4 * args.width));
    float x[EACH], factors[EACH], squares = 0;
    UNROLLED (j, EACH) x[j] = values.at[min(j * THREADS + THREAD, args.width - 1)];
    if (given(gains)) {
        UNROLLED (j, EACH) factors[j] = FixedFloats(gains).at[min(j * THREADS + THREAD, args.width - 1)];
        UNROLLED (j, EACH) squares += j * THREADS + THREAD < args.width ? x[j] * x[j] : 0;
        float scale = inversesqrt(lanes_sum(squares, THREADS) / args.width + args.epsilon);
        UNROLLED (j, EACH) x[j] *= factors[j] * scale;
    }
    UNROLLED (j, EACH) {
        uint i = j * THREADS + THREAD;
        if (i < PADDED) head[i] = i < args.width ? x[j] : 0;
    }
    barrier();
}

void turn_head(uint position)
{
    uint pairs = args.rotary_width / 2;
    for (uint i = THREAD; i < pairs; i += THREADS) {
        precise float product = float(position) * FixedFloats(args.frequencies).at[i];
        float angle = within_a_turn(product), a = head[i], b = head[i + pairs];
        head[i] = a * cos(angle) - b * sin(angle);
        head[i + pairs] = b * cos(angle) + a * sin(angle);
    }
}

uvec2 to_bf16(vec4 x)
{
    uvec4 bits = floatBitsToUint(x);
    uvec4 halves = mix(bits + 0x7fff + (bits >> 16 & 1), bits | 0x400000, isnan(x)) >> 16;
    return halves.xz | halves.yw << 16;
}

void main()
{
    pass_segment segment = segment_of(args.segments, args.row_segments, WORKGROUP.y);
    uint position = segment.position + WORKGROUP.y - segment.first_row, kv_heads = args.layer.kv_heads;
    bool is_key = WORKGROUP.x < kv_heads, is_query = WORKGROUP.x >= 2 * kv_heads;
    uint number = WORKGROUP.x - (is_key ? 0 : is_query ? 2 * kv_heads : kv_heads);
    load_head(is_key ? args.key : is_query ? args.query : args.value,
              is_key ? args.key_gains : is_query ? args.query_gains : uvec2(0), number,
              is_query ? args.layer.heads : kv_heads);
    if (is_key || is_query) turn_head(position);
    barrier();

    vec4 low, high;
    uint first = min(8 * THREAD, PADDED - 8);
    UNROLLED (i, 4) {
        low[i] = head[first + i];
        high[i] = head[first + 4 + i];
    }
    float largest = IS_INT8 != 0 ? lanes_max(max(largest_size(low), largest_size(high)), 4) : 0;
    if (THREAD >= PADDED / 8) return;
    if (is_query) {
        Floats4 query = Floats4(row_at(args.queries, WORKGROUP.y * args.layer.heads + number, 4 * PADDED));
        query.at[2 * THREAD] = low * args.query_scale;
        query.at[2 * THREAD + 1] = high * args.query_scale;
        return;
    }
    uvec2 keys = page_keys(segment, args.layer, position / PAGE_ROWS, number);
    uvec2 codes = is_key ? keys : advance(keys, args.layer.half_bytes);
    uint place = position % PAGE_ROWS, at = is_key ? THREAD * PAGE_ROWS + place : place * (PADDED / 8) + THREAD;
    if (IS_INT8 == 0) {
        Words4(codes).at[at] = uvec4(to_bf16(low), to_bf16(high));
        return;
    }
    Words2(codes).at[at] = uvec2(pack_bytes(int8_codes(low, largest)), pack_bytes(int8_codes(high, largest)));
    if (THREAD % 4 == 0) Floats(kv_scale_address(codes, THREAD / 4, place)).at[0] = largest / 127;
}
