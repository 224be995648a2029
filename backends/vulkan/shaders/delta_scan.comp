#version 450
// The recurrence: one workgroup for PADDING columns of one head's state, for each segment. The state stays in
// registers, a column shared by LANES threads. Kept, committed and tentative rows all take the same loop.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "delta.glsl"

const uint LANES = PADDING / 4, THREADS = PADDING * LANES;
layout(local_size_x = THREADS) in;
const uint QUADS = PADDED / PADDING, EACH = (2 * PADDED + THREADS - 1) / THREADS;

// Two of each, so that a row needs only one barrier.
shared vec2 recalled[2][LANES][PADDING];
shared float overlap[2][LANES];
shared float query_and_key[2][EACH * THREADS];

// delta_mix.comp is done with the history, so it can move on past the committed rows.
void move_history(uint committed)
{
    uint threads = args.value_heads * QUADS * THREADS;
    for (uint channel = WORKGROUP.x * THREADS + THREAD; channel < channel_count(); channel += threads) {
        float inputs[TAPS];
        UNROLLED (row, TAPS - 1) inputs[row] = conv_input(row + committed, channel);
        UNROLLED (row, TAPS - 1) Floats(history(row)).at[channel] = inputs[row];
    }
}

uvec2 mixed_row(uint step, uint committed)
{
    if (step < segment.keep) return log_row(1 - segment.written_log, step);
    if (step >= committed) return log_row(segment.written_log, step - committed);
    return row_at(args.mixed, segment.first_row + step - segment.keep, args.mixed_bytes);
}

// A thread's share of a row, which is fetched a step or two before its turn.
struct fetched_row {
    vec2 query_or_key; // EACH of them.
    float value;
    vec2 gates;
};

fetched_row fetch_row(uvec2 mixed, uint head, uint column)
{
    uint key_head = args.tiled != 0 ? head % args.key_heads : head / (args.value_heads / args.key_heads);
    fetched_row row;
    UNROLLED (i, EACH) {
        uint place = i * THREADS + THREAD, number = key_head + (place < PADDED ? 0 : args.key_heads);
        row.query_or_key[i] = FixedFloats(advance(mixed, 4 * (number * PADDED + place % PADDED))).at[0];
    }
    row.value = FixedFloats(advance(mixed, 4 * ((2 * args.key_heads + head) * PADDED + column))).at[0];
    row.gates = FixedFloats2(mixed).at[head_count() * PADDED / 2 + head];
    return row;
}

void main()
{
    segment = FixedSegments(args.segments).at[WORKGROUP.y];
    uint head = WORKGROUP.x / QUADS, lane = THREAD / PADDING, near = THREAD % PADDING;
    uint column = WORKGROUP.x % QUADS * PADDING + near;
    uint steps = segment.keep + segment.rows, committed = steps - segment.tentative;

    uint first_quad = (head * PADDED / 4 + lane * QUADS) * PADDED + column;
    Floats4 stored = Floats4(advance(segment.slot, args.state_offset + 16 * first_quad));
    vec4 state[QUADS];
    UNROLLED (i, QUADS) state[i] = stored.at[i * PADDED];
    fetched_row row = fetch_row(mixed_row(0, committed), head, column);
    fetched_row next = fetch_row(mixed_row(min(1, steps - 1), committed), head, column);
    UNROLLED (i, QUADS) state[i] = mix(state[i], vec4(0), bvec4(segment.position == 0));
    UNROLLED (i, EACH) query_and_key[0][i * THREADS + THREAD] = row.query_or_key[i];
    barrier();

    for (uint step = 0;; step++) {
        if (step == committed && (step != 0 || segment.position == 0))
            UNROLLED (i, QUADS) stored.at[i * PADDED] = state[i];
        if (step == steps) break;

        float v = row.value;
        vec2 gates = row.gates;
        row = next;
        next = fetch_row(mixed_row(min(step + 2, steps - 1), committed), head, column);
        vec4 q[QUADS], k[QUADS];
        UNROLLED (i, QUADS) UNROLLED (j, 4) {
            q[i][j] = query_and_key[step % 2][4 * (lane * QUADS + i) + j];
            k[i][j] = query_and_key[step % 2][PADDED + 4 * (lane * QUADS + i) + j];
        }
        precise vec3 dots = vec3(0); // S k, S q and k q.
        UNROLLED (i, QUADS) UNROLLED (j, 4)
            dots = fma(vec3(state[i][j], state[i][j], k[i][j]), vec3(k[i][j], q[i][j], q[i][j]), dots);
        recalled[step % 2][lane][near] = dots.xy;
        if (near == 0) overlap[step % 2][lane] = dots.z;
        UNROLLED (i, EACH) query_and_key[1 - step % 2][i * THREADS + THREAD] = row.query_or_key[i];
        barrier();

        vec3 shares[LANES];
        UNROLLED (i, LANES) shares[i] = vec3(recalled[step % 2][i][near], overlap[step % 2][i]);
        dots = vec3(0);
        UNROLLED (i, LANES) dots += shares[i];
        precise float change = gates.y * (v - gates.x * dots.x);
        UNROLLED (i, QUADS) state[i] = exact_fma(k[i], vec4(change), gates.x * state[i]);
        precise float result = (gates.x * dots.y + dots.z * change) * inversesqrt(float(args.width));
        if (lane == 0 && step >= segment.keep && column < args.width) {
            uint number = segment.first_row + step - segment.keep;
            float_row(args.result, number, args.value_heads * args.width).at[head * args.width + column] = result;
        }
    }
    move_history(committed);
}
