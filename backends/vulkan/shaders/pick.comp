#version 450
// Keeps the best `run` of PICK_COLUMNS candidates, where `run` is a power of two: a bitonic network sorts each run,
// and then pairs of runs give up their worse half until one is left.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(pick_arguments);

const uint THREADS = 256, EACH = PICK_COLUMNS / THREADS, SIGN = 0x80000000, INFINITY = 0x7f800000;
layout(local_size_x = THREADS) in;
// The logit's rank among floats, and the complement of its column: larger is better. Zeros lose to every logit.
shared uvec2 entries[PICK_COLUMNS];

uint load_logit(uint column)
{
    return FixedWords(row_at(args.logits, WORKGROUP.y, 4 * args.width)).at[column];
}

uint without_nan(uint bits)
{
    return (bits & ~SIGN) > INFINITY ? SIGN | INFINITY : bits;
}

// No load is behind a branch of its own, so they are all in flight together.
void load_entries(uint first)
{
    uvec2 loaded[EACH];
    if (given(args.candidates)) {
        FixedWords2 candidates = FixedWords2(row_at(args.candidates, WORKGROUP.y, args.candidate_bytes));
        UNROLLED (i, EACH) loaded[i] = candidates.at[min(first + i * THREADS, args.count - 1)];
    } else {
        UNROLLED (i, EACH) loaded[i].x = load_logit(min(first + i * THREADS, args.count - 1));
        UNROLLED (i, EACH) {
            uint bits = without_nan(loaded[i].x);
            loaded[i] = uvec2(bits > SIGN ? ~bits : bits | SIGN, ~(first + i * THREADS));
        }
    }
    UNROLLED (i, EACH) entries[i * THREADS + THREAD] = first + i * THREADS < args.count ? loaded[i] : uvec2(0);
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
    load_entries(first + THREAD);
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
        uint logit = load_logit(column), id = given(args.id_map) ? FixedWords(args.id_map).at[column] : column;
        Words(args.ids).at[at] = id;
        Words(args.best).at[at] = without_nan(logit);
    }
}
