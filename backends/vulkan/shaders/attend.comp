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
// What is in flight together: values for this many positions, and this many groups of 32 values of a key.
const uint BATCH = ROWS == 1 ? 16 : 4;
const uint KEY_GROUPS = PADDED % 64 != 0 ? 1 : PADDED % 128 != 0 ? 2 : ROWS == 1 ? 4 : 2;

shared vec4 queries[ROWS * ATTENTION_HEADS * QUADS];
shared float scores[ROWS * THREADS], weights[ROWS * THREADS];
shared float peaks[ROWS * THREADS / 4]; // The largest of every four scores.

uint lane, team;
uvec2 ranges[ROWS];
float largest[ROWS], total[ROWS];
vec4 sums[ROWS * EACH];

bool sees(uint row, uint position)
{
    return position >= ranges[row].x && position < ranges[row].y;
}

void score(uvec2 keys, uint start)
{
    vec4 dots[ROWS];
    UNROLLED (r, ROWS) dots[r] = vec4(0);
    [[dont_unroll]] for (uint group = 0; group < PADDED / 32; group += KEY_GROUPS) {
        uvec4 codes[4 * KEY_GROUPS];
        float scales[KEY_GROUPS];
        UNROLLED (g, KEY_GROUPS) {
            uvec2 first = advance(keys, (4 * (group + g) * PAGE_ROWS + lane) * (IS_INT8 != 0 ? 8 : 16));
            if (IS_INT8 != 0) scales[g] = FixedFloats(kv_scale_address(keys, group, lane)).at[g * PAGE_ROWS];
            UNROLLED (i, 4)
                codes[4 * g + i] =
                    IS_INT8 != 0 ? FixedWords2(first).at[i * PAGE_ROWS].xxyy : FixedWords4(first).at[i * PAGE_ROWS];
        }
        UNROLLED (i, 4 * KEY_GROUPS) {
            vec4 query[2 * ROWS];
            UNROLLED (j, 2 * ROWS)
                query[j] = queries[(j / 2 * ATTENTION_HEADS + team) * QUADS + 8 * group + 2 * i + j % 2];
            precise vec4 low = IS_INT8 != 0 ? signed_bytes(codes[i].x) * scales[i / 4] : from_bf16(codes[i].xy);
            precise vec4 high = IS_INT8 != 0 ? signed_bytes(codes[i].z) * scales[i / 4] : from_bf16(codes[i].zw);
            UNROLLED (r, ROWS) dots[r] = exact_fma(query[2 * r + 1], high, exact_fma(query[2 * r], low, dots[r]));
        }
    }
    UNROLLED (r, ROWS) {
        precise float sum = (dots[r].x + dots[r].y) + (dots[r].z + dots[r].w);
        scores[r * THREADS + THREAD] = sees(r, start + lane) ? sum : NO_SCORE;
    }
}

void find_peaks()
{
    if (THREAD >= ROWS * THREADS / 4) return;
    uint first = 4 * THREAD;
    peaks[THREAD] = max(max(scores[first], scores[first + 1]), max(scores[first + 2], scores[first + 3]));
}

// A page that a row does not see leaves its sums exactly as they were.
void weigh(uint start)
{
    UNROLLED (r, ROWS) {
        float loaded[PAGE_ROWS / 4], own = scores[r * THREADS + THREAD], highest = largest[r];
        UNROLLED (i, PAGE_ROWS / 4) loaded[i] = peaks[(r * ATTENTION_HEADS + team) * (PAGE_ROWS / 4) + i];
        UNROLLED (i, PAGE_ROWS / 4) highest = max(highest, loaded[i]);
        precise float fall = largest[r] - highest, gap = own - highest;
        precise float shrink = fall == 0 ? 1 : exp2(fall);
        weights[r * THREADS + THREAD] = sees(r, start + lane) ? exp2(gap) : 0;
        largest[r] = highest;
        precise float shrunk_total = total[r] * shrink;
        total[r] = shrunk_total;
        UNROLLED (e, EACH) {
            precise vec4 shrunk = sums[r * EACH + e] * shrink;
            sums[r * EACH + e] = shrunk;
        }
    }
}

// Four values of the head, at BATCH positions.
void load_values(uvec2 values, uint first, uint quad, out vec4 loaded[BATCH])
{
    uvec2 codes = advance(values, (first * QUADS + quad) * (IS_INT8 != 0 ? 4 : 8)), stored[BATCH];
    vec4 scales[BATCH / 4];
    if (IS_INT8 != 0) UNROLLED (i, BATCH / 4) scales[i] = FixedFloats4(kv_scale_address(values, quad / 8, first)).at[i];
    UNROLLED (i, BATCH)
        stored[i] = IS_INT8 != 0 ? FixedWords(codes).at[i * QUADS].xx : FixedWords2(codes).at[i * QUADS];
    UNROLLED (i, BATCH) {
        precise vec4 value = IS_INT8 != 0 ? signed_bytes(stored[i].x) * scales[i / 4][i % 4] : from_bf16(stored[i]);
        loaded[i] = value;
    }
}

// What a row does not see may hold anything, so a weight of zero is not enough to keep it out.
void add_values(uvec2 values, uint start, uint from, uint to, bool all_seen)
{
    [[dont_unroll]] for (uint batch = from / BATCH; batch * BATCH < to; batch++) {
        uint first = batch * BATCH;
        float shares[ROWS * BATCH];
        vec4 loaded[EACH][BATCH];
        UNROLLED (i, ROWS * BATCH) shares[i] = weights[i / BATCH * THREADS + team * PAGE_ROWS + first + i % BATCH];
        UNROLLED (e, EACH) load_values(values, first, min(e * PAGE_ROWS + lane, QUADS - 1), loaded[e]);
        UNROLLED (i, BATCH) UNROLLED (r, ROWS) {
            float weight = shares[r * BATCH + i];
            precise float new_total = total[r] + weight;
            total[r] = new_total;
            bool seen = all_seen || sees(r, start + first + i);
            UNROLLED (e, EACH) {
                vec4 added = exact_fma(vec4(weight), loaded[e][i], sums[r * EACH + e]);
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
    bool working = sharer < sharing, adding = working && lane < QUADS;

    UNROLLED (r, ROWS) ranges[r] = visible(min(r, row_count - 1));
    uint from = ranges[0].x, to = ranges[ROWS - 1].y;
    uint first_page = from / PAGE_ROWS + (split - from / PAGE_ROWS) % ATTENTION_SPLITS;
    if (first_page * PAGE_ROWS >= to) return;

    vec4 loaded[ROWS * EACH];
    UNROLLED (r, ROWS) {
        uint number = (first_row + min(r, row_count - 1)) * args.layer.heads + min(head, args.layer.heads - 1);
        FixedFloats4 query = FixedFloats4(row_at(args.queries, number, 4 * PADDED));
        UNROLLED (e, EACH) loaded[r * EACH + e] = query.at[min(e * PAGE_ROWS + lane, QUADS - 1)];
        largest[r] = NO_SCORE;
        total[r] = 0;
    }
    UNROLLED (r, ROWS) UNROLLED (e, EACH) {
        uint quad = e * PAGE_ROWS + lane;
        if (quad < QUADS) queries[(r * ATTENTION_HEADS + team) * QUADS + quad] = loaded[r * EACH + e];
        sums[r * EACH + e] = vec4(0);
    }
    barrier();

    for (uint start = first_page * PAGE_ROWS; start < to; start += ATTENTION_SPLITS * PAGE_ROWS) {
        uvec2 keys = page_keys(segment, args.layer, start / PAGE_ROWS, kv_head);
        uvec2 values = advance(keys, args.layer.half_bytes);
        if (working) score(keys, start);
        barrier();
        find_peaks();
        barrier();
        if (working) weigh(start);
        barrier();
        if (adding && ranges[ROWS - 1].x <= start && start + PAGE_ROWS <= ranges[0].y)
            add_values(values, start, 0, PAGE_ROWS, true);
        else if (adding)
            add_values(values, start, max(from, start) - start, min(to - start, PAGE_ROWS), false);
    }

    UNROLLED (r, ROWS) {
        if (!working || r >= row_count) continue;
        Floats4 partial = partial_of(r, head, split);
        UNROLLED (e, EACH) if (e * PAGE_ROWS + lane < QUADS) partial.at[e * PAGE_ROWS + lane] = sums[r * EACH + e];
        if (lane == 0) partial.at[QUADS] = vec4(largest[r], total[r], 0, 0);
    }
}
