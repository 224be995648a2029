#version 450
// Keeps the best `run` of PICK_COLUMNS candidates, where `run` is a power of two: a bitonic network sorts each run,
// and then pairs of runs give up their worse half until one is left.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(pick_arguments);

const uint THREADS = 256, SIGN = 0x80000000, INFINITY = 0x7f800000;
layout(local_size_x = THREADS) in;
// The logit's rank among floats, and the complement of its column: larger is better. Zeros lose to every logit.
shared uvec2 entries[PICK_COLUMNS];

uint logit_bits(uint column)
{
    uint bits = Words(row_at(args.logits, WORKGROUP.y, 4 * args.width)).at[column];
    return (bits & ~SIGN) > INFINITY ? SIGN | INFINITY : bits;
}

uvec2 load_entry(uint number)
{
    if (number >= args.count) return uvec2(0);
    if (given(args.candidates)) return Words2(row_at(args.candidates, WORKGROUP.y, args.candidate_bytes)).at[number];
    uint bits = logit_bits(number);
    return uvec2(bits > SIGN ? ~bits : bits | SIGN, ~number);
}

void order(uint first, uint second)
{
    uvec2 a = entries[first], b = entries[second];
    if (a.x > b.x || (a.x == b.x && a.y > b.y)) return;
    entries[first] = b;
    entries[second] = a;
}

// One step of the network, in the runs that lie `gap` apart: each entry meets the one whose place differs by `flip`.
void exchange(uint size, uint gap, uint stride, uint flip)
{
    uint run_bits = findLSB(args.run), gap_bits = findLSB(gap);
    for (uint pair = THREAD; pair < (size >> gap_bits << run_bits) / 2; pair += THREADS) {
        uint place = 2 * pair - (pair & (stride - 1)), first = place >> run_bits << gap_bits | place & (args.run - 1);
        order(first, first ^ flip);
    }
    barrier();
}

void main()
{
    uint first = WORKGROUP.x * PICK_COLUMNS, run = args.run, size = run;
    while (size < min(PICK_COLUMNS, args.count - first))
        size *= 2;
    UNROLLED (i, PICK_COLUMNS / THREADS) entries[i * THREADS + THREAD] = load_entry(first + i * THREADS + THREAD);
    barrier();

    for (uint sorted = 1; sorted < run; sorted *= 2)
        for (uint stride = sorted; stride > 0; stride /= 2)
            exchange(size, run, stride, stride == sorted ? 2 * stride - 1 : stride);
    for (uint gap = run; gap < size; gap *= 2) {
        for (uint i = THREAD; i < size / (2 * gap) * run; i += THREADS) {
            uint place = i & (run - 1), start = (i >> findLSB(run)) * 2 * gap;
            order(start + place, start + gap + run - 1 - place);
        }
        barrier();
        for (uint stride = run / 2; stride > 0; stride /= 2)
            exchange(size, 2 * gap, stride, stride);
    }

    if (given(args.survivors)) {
        Words2 survivors = Words2(row_at(args.survivors, WORKGROUP.y, args.candidate_bytes));
        if (THREAD < run) survivors.at[WORKGROUP.x * run + THREAD] = entries[THREAD];
    } else if (THREAD < args.picks) {
        uint column = ~entries[THREAD].y, at = WORKGROUP.y * args.picks + THREAD;
        Words(args.ids).at[at] = given(args.id_map) ? Words(args.id_map).at[column] : column;
        Words(args.best).at[at] = logit_bits(column);
    }
}
