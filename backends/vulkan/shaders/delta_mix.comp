#version 450
// The part of the delta rule that needs no state: one workgroup for each q, k or v head of each row.
#extension GL_GOOGLE_include_directive : require
#define THREADS 128
#include "common.glsl"
#include "delta.glsl"
#include "reduce.glsl"

layout(local_size_x = THREADS) in;
const uint EACH = (PADDED + THREADS - 1) / THREADS;

float softplus(float x)
{
    float small = exp(-abs(x));
    // A card's logarithm is too coarse near 1.
    return max(x, 0) + (small < 0.01 ? small * (1 - small * (0.5 - small / 3)) : log(1 + small));
}

void main()
{
    uint head = WORKGROUP.x, row = WORKGROUP.y;
    segment = segment_of(args.segments, args.row_segments, row);
    uint own = row - segment.first_row, logged = own - (segment.rows - segment.tentative);
    bool tentative = logged < LOG_ROWS, is_value = head >= 2 * args.key_heads;
    uint h = is_value ? head - 2 * args.key_heads : 0;
    float alpha = FixedFloats(row_at(args.alpha, row, 4 * args.value_heads)).at[h], bias = FixedFloats(args.bias).at[h];
    float beta = FixedFloats(row_at(args.beta, row, 4 * args.value_heads)).at[h], decay = FixedFloats(args.decay).at[h];

    float x[EACH], squares = 0;
    UNROLLED (i, EACH) {
        uint place = i * THREADS + THREAD, channel = head * args.width + place;
        float sum = 0, newest;
        if (place < args.width) {
            UNROLLED (tap, TAPS) {
                newest = conv_input(segment.keep + own + tap, channel);
                sum += newest * FixedFloats(advance(args.conv, 4 * TAPS * channel)).at[tap];
            }
            if (tentative) Floats(logged_inputs(segment.written_log, logged)).at[channel] = newest;
        }
        x[i] = sum * sigmoid(sum);
        squares += x[i] * x[i];
    }
    float factor = is_value ? 1 : inversesqrt(lanes_sum(squares, THREADS) + args.epsilon);

    // A tentative row goes to the log alone, and is read from there.
    uvec2 mixed = tentative ? log_row(segment.written_log, logged) : row_at(args.mixed, row, args.mixed_bytes);
    UNROLLED (i, EACH) {
        uint place = i * THREADS + THREAD;
        if (place < PADDED) Floats(mixed).at[head * PADDED + place] = x[i] * factor;
    }
    if (!is_value || THREAD != 0) return;
    Floats2(mixed).at[head_count() * PADDED / 2 + h] = vec2(exp(decay * softplus(alpha + bias)), sigmoid(beta));
}
