#version 450
// One workgroup for a bundle of ROWS rows, ATTENTION_HEADS query heads of one KV head, and one split of the pages.
// For each page a thread first scores one position, then sums four values of the head, always for one query head.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "bundle.glsl"

const uint THREADS = PAGE_ROWS * ATTENTION_HEADS;
layout(local_size_x = THREADS) in;
layout(constant_id = 2) const uint ROWS = 1;
const uint QUADS = PADDED / 4, EACH = (QUADS + PAGE_ROWS - 1) / PAGE_ROWS;
const uint BATCH = ROWS == 1 ? 16 : 4; // Loads that are in flight together.

shared vec4 queries[ROWS * ATTENTION_HEADS * QUADS];
shared float scores[ROWS * THREADS], weights[ROWS * THREADS];

uint lane, team;
uvec2 ranges[ROWS];
float largest[ROWS], total[ROWS];
vec4 sums[ROWS * EACH];

bool sees(uint row, uint position)
{
    return position >= ranges[row].x && position < ranges[row].y;
}

struct key_group {
    uvec4 codes[4];
    float scale;
};

key_group load_keys(uvec2 keys, uint group)
{
    key_group loaded;
    loaded.scale = IS_INT8 != 0 ? kv_scales(keys).at[group * PAGE_ROWS + lane] : 1;
    UNROLLED (i, 4) {
        uint at = (4 * group + i) * PAGE_ROWS + lane;
        loaded.codes[i] = IS_INT8 != 0 ? Words2(keys).at[at].xxyy : Words4(keys).at[at];
    }
    return loaded;
}

// The next 32 values of the key are on their way while these are used.
void score(uvec2 keys, uint start)
{
    vec4 dots[ROWS];
    UNROLLED (r, ROWS) dots[r] = vec4(0);
    key_group next = load_keys(keys, 0);
    [[dont_unroll]] for (uint group = 0; group < PADDED / 32; group++) {
        key_group current = next;
        next = load_keys(keys, min(group + 1, PADDED / 32 - 1));
        UNROLLED (i, 4) {
            uint eight = 4 * group + i;
            uvec4 codes = current.codes[i];
            float scale = current.scale;
            precise vec4 low = IS_INT8 != 0 ? signed_bytes(codes.x) * scale : from_bf16(codes.xy);
            precise vec4 high = IS_INT8 != 0 ? signed_bytes(codes.z) * scale : from_bf16(codes.zw);
            UNROLLED (r, ROWS) {
                uint query = (r * ATTENTION_HEADS + team) * QUADS + 2 * eight;
                dots[r] = exact_fma(queries[query + 1], high, exact_fma(queries[query], low, dots[r]));
            }
        }
    }
    UNROLLED (r, ROWS) {
        precise float sum = (dots[r].x + dots[r].y) + (dots[r].z + dots[r].w);
        scores[r * THREADS + THREAD] = sees(r, start + lane) ? sum : NO_SCORE;
    }
}

// A page that a row does not see leaves its sums exactly as they were.
void weigh(uint start)
{
    float highest[ROWS];
    UNROLLED (r, ROWS) highest[r] = largest[r];
    [[dont_unroll]] for (uint first = 0; first < PAGE_ROWS; first += BATCH)
        UNROLLED (r, ROWS) UNROLLED (i, BATCH)
            highest[r] = max(highest[r], scores[r * THREADS + team * PAGE_ROWS + first + i]);
    UNROLLED (r, ROWS) {
        precise float fall = largest[r] - highest[r], gap = scores[r * THREADS + THREAD] - highest[r];
        precise float shrink = fall == 0 ? 1 : exp2(fall);
        weights[r * THREADS + THREAD] = sees(r, start + lane) ? exp2(gap) : 0;
        largest[r] = highest[r];
        precise float shrunk_total = total[r] * shrink;
        total[r] = shrunk_total;
        UNROLLED (e, EACH) {
            precise vec4 shrunk = sums[r * EACH + e] * shrink;
            sums[r * EACH + e] = shrunk;
        }
    }
}

vec4 load_value(uvec2 values, uint place, uint quad)
{
    if (IS_INT8 == 0) return from_bf16(Words2(values).at[place * QUADS + quad]);
    precise vec4 value =
        signed_bytes(Words(values).at[place * QUADS + quad]) * kv_scales(values).at[quad / 8 * PAGE_ROWS + place];
    return value;
}

// What a row does not see may hold anything, so a weight of zero is not enough to keep it out.
void add_values(uvec2 values, uint start, uint from, uint to, bool all_seen)
{
    [[dont_unroll]] for (uint first = from / BATCH * BATCH; first < to; first += BATCH) {
        vec4 loaded[BATCH * EACH];
        UNROLLED (i, BATCH * EACH)
            loaded[i] = load_value(values, first + i / EACH, min(i % EACH * PAGE_ROWS + lane, QUADS - 1));
        UNROLLED (i, BATCH) UNROLLED (r, ROWS) {
            float weight = weights[r * THREADS + team * PAGE_ROWS + first + i];
            precise float new_total = total[r] + weight;
            total[r] = new_total;
            bool seen = all_seen || sees(r, start + first + i);
            UNROLLED (e, EACH) {
                vec4 added = exact_fma(vec4(weight), loaded[i * EACH + e], sums[r * EACH + e]);
                sums[r * EACH + e] = mix(sums[r * EACH + e], added, bvec4(seen));
            }
        }
    }
}

void main()
{
    open_bundle();
    lane = THREAD % PAGE_ROWS;
    team = THREAD / PAGE_ROWS;
    uint sharing = args.layer.heads / args.layer.kv_heads, turns = divide_up(sharing, ATTENTION_HEADS);
    uint split = WORKGROUP.x / turns % args.splits, kv_head = WORKGROUP.x / turns / args.splits;
    uint sharer = WORKGROUP.x % turns * ATTENTION_HEADS + team, head = kv_head * sharing + sharer;
    bool working = sharer < sharing;

    UNROLLED (r, ROWS) ranges[r] = visible(min(r, row_count - 1));
    uint from = ranges[0].x, to = ranges[ROWS - 1].y;
    uint first_page = from / PAGE_ROWS + (split - from / PAGE_ROWS) % ATTENTION_SPLITS;
    if (first_page * PAGE_ROWS >= to) return;

    UNROLLED (r, ROWS) {
        uint row = first_row + min(r, row_count - 1);
        Floats4 query = Floats4(row_at(args.queries, row * args.layer.heads + head, 4 * PADDED));
        largest[r] = NO_SCORE;
        total[r] = 0;
        UNROLLED (e, EACH) {
            uint quad = e * PAGE_ROWS + lane;
            if (working && quad < QUADS) queries[(r * ATTENTION_HEADS + team) * QUADS + quad] = query.at[quad];
            sums[r * EACH + e] = vec4(0);
        }
    }
    barrier();

    for (uint start = first_page * PAGE_ROWS; start < to; start += ATTENTION_SPLITS * PAGE_ROWS) {
        uvec2 keys = page_keys(segment, args.layer, start / PAGE_ROWS, kv_head);
        uvec2 values = advance(keys, args.layer.half_bytes);
        if (working) score(keys, start);
        barrier();
        if (working) weigh(start);
        barrier();
        if (working && ranges[ROWS - 1].x <= start && start + PAGE_ROWS <= ranges[0].y)
            add_values(values, start, 0, PAGE_ROWS, true);
        else if (working)
            add_values(values, start, max(from, start) - start, min(to - start, PAGE_ROWS), false);
    }

    UNROLLED (r, ROWS) {
        if (!working || r >= row_count) continue;
        Floats4 partial = partial_of(r, head, split);
        UNROLLED (e, EACH) if (e * PAGE_ROWS + lane < QUADS) partial.at[e * PAGE_ROWS + lane] = sums[r * EACH + e];
        if (lane == 0) partial.at[QUADS] = vec4(largest[r], total[r], 0, 0);
    }
}
