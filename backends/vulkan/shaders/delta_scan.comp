#version 450
// The recurrence: one workgroup for PADDING columns of one head's state, for each segment. The state stays in
// registers, a column shared by LANES threads. Kept, committed and tentative rows all take the same loop.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "delta.glsl"

const uint LANES = PADDING / 4, THREADS = PADDING * LANES;
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint PADDED = 128;
const uint QUADS = PADDED / PADDING;

// Two of each, so that a row needs only one barrier.
shared vec2 recalled[2][LANES][PADDING];
shared float overlap[2][LANES];

// delta_mix.comp is done with the history, so it can move on past the committed rows.
void move_history(uint committed)
{
    uint threads = args.value_heads * QUADS * THREADS;
    for (uint channel = WORKGROUP.x * THREADS + THREAD; channel < channel_count(); channel += threads)
        for (uint row = 0; row + 1 < args.taps; row++)
            Floats(history(row)).at[channel] = conv_input(row + committed, channel);
}

uvec2 mixed_row(uint step, uint committed)
{
    if (step < segment.keep) return log_row(1 - segment.written_log, step);
    if (step >= committed) return log_row(segment.written_log, step - committed);
    return row_at(args.mixed, segment.first_row + step - segment.keep, args.mixed_bytes);
}

void main()
{
    segment = Segments(args.segments).at[WORKGROUP.y];
    uint head = WORKGROUP.x / QUADS, lane = THREAD / PADDING, near = THREAD % PADDING;
    uint column = WORKGROUP.x % QUADS * PADDING + near;
    uint key_head = args.tiled != 0 ? head % args.key_heads : head / (args.value_heads / args.key_heads);
    uint q_at = key_head * PADDED / 4 + lane * QUADS, k_at = q_at + args.key_heads * PADDED / 4;
    uint steps = segment.keep + segment.rows, committed = steps - segment.tentative;

    Floats4 stored = Floats4(advance(segment.slot, args.state_offset + 4 * head * PADDED * PADDED));
    vec4 state[QUADS];
    UNROLLED (i, QUADS) state[i] = segment.position != 0 ? stored.at[(lane * QUADS + i) * PADDED + column] : vec4(0);

    for (uint step = 0;; step++) {
        if (step == committed && (step != 0 || segment.position == 0))
            UNROLLED (i, QUADS) stored.at[(lane * QUADS + i) * PADDED + column] = state[i];
        if (step == steps) break;

        uvec2 mixed = mixed_row(step, committed);
        float v = Floats(mixed).at[(2 * args.key_heads + head) * PADDED + column];
        vec2 gates = Floats2(mixed).at[head_count() * PADDED / 2 + head];
        vec4 k[QUADS];
        precise vec3 dots = vec3(0); // S k, S q and k q.
        UNROLLED (i, QUADS) {
            vec4 q = Floats4(mixed).at[q_at + i];
            k[i] = Floats4(mixed).at[k_at + i];
            UNROLLED (j, 4) dots = fma(vec3(state[i][j], state[i][j], k[i][j]), vec3(k[i][j], q[j], q[j]), dots);
        }
        recalled[step % 2][lane][near] = dots.xy;
        if (near == 0) overlap[step % 2][lane] = dots.z;
        barrier();

        dots = vec3(0);
        UNROLLED (i, LANES) dots += vec3(recalled[step % 2][i][near], overlap[step % 2][i]);
        precise float change = gates.y * (v - gates.x * dots.x);
        UNROLLED (i, QUADS) state[i] = exact_fma(k[i], vec4(change), gates.x * state[i]);
        precise float result = (gates.x * dots.y + dots.z * change) * inversesqrt(float(args.width));
        if (lane == 0 && step >= segment.keep && column < args.width) {
            Floats row = float_row(args.result, segment.first_row + step - segment.keep, args.value_heads * args.width);
            row.at[head * args.width + column] = result;
        }
    }
    move_history(committed);
}
