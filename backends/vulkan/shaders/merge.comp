#version 450
// Joins the splits of one head of one row, in the order of their first pages.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "bundle.glsl"

const uint THREADS = 64, QUADS = PADDED / 4, BATCH = 8;
layout(local_size_x = THREADS) in;
shared vec2 marks[ATTENTION_SPLITS]; // Each split's largest score and total weight.

void main()
{
    open_bundle();
    uint head = WORKGROUP.x % args.layer.heads, row = WORKGROUP.x / args.layer.heads;
    if (row >= row_count) return;
    uvec2 range = visible(row);
    uint first_page = range.x / PAGE_ROWS, count = min(divide_up(range.y, PAGE_ROWS) - first_page, ATTENTION_SPLITS);
    vec2 mark = vec2(NO_SCORE, 0);
    if (THREAD < count) mark = partial_of(row, head, (first_page + THREAD) % ATTENTION_SPLITS).at[QUADS].xy;
    if (THREAD < ATTENTION_SPLITS) marks[THREAD] = mark;
    barrier();

    float largest = NO_SCORE;
    UNROLLED (i, ATTENTION_SPLITS) largest = max(largest, marks[i].x);
    Floats result = float_row(args.result, first_row + row, args.layer.heads * args.width);
    for (uint quad = THREAD; quad < QUADS; quad += THREADS) {
        vec4 sum = vec4(0);
        float total = 0;
        for (uint first = 0; first < count; first += BATCH) {
            vec4 loaded[BATCH];
            UNROLLED (j, BATCH)
                loaded[j] = partial_of(row, head, (first_page + min(first + j, count - 1)) % ATTENTION_SPLITS).at[quad];
            UNROLLED (j, BATCH) {
                float share = exp2(marks[first + j].x - largest);
                sum += share * loaded[j];
                total += share * marks[first + j].y;
            }
        }
        UNROLLED (j, 4) if (4 * quad + j < args.width) result.at[head * args.width + 4 * quad + j] = sum[j] / total;
    }
}
