#version 450
// One workgroup for each piece of each row. Each works out the norms that it needs, so none waits for another.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(prepare_arguments);
#include "piece.glsl"
#include "reduce.glsl"

layout(constant_id = 0) const uint NORM_WIDTH = 0;
layout(constant_id = 1) const uint NORM_LANES = 256; // Threads that share a norm.
layout(constant_id = 2) const uint GROUP = 0;        // 0 for an operand of floats.
const uint NORM_FOURS = NORM_WIDTH == 0 ? 1 : (NORM_WIDTH + 4 * NORM_LANES - 1) / (4 * NORM_LANES);
const uint BATCH = NORM_FOURS < 4 ? NORM_FOURS : 4; // Loads that are in flight together.

uvec2 row_of(uvec2 value)
{
    return row_at(value, WORKGROUP.y, 4 * args.width);
}

// This thread's share of the squares in the run that starts at `start`.
float add_squares(uint start)
{
    float squares = 0;
    for (uint first = 0; first < NORM_FOURS; first += BATCH) {
        uint places[BATCH];
        vec4 x[BATCH], residual[BATCH];
        UNROLLED (i, BATCH) {
            places[i] = 4 * ((first + i) * NORM_LANES + THREAD % NORM_LANES);
            x[i] = load_four(row_of(args.source), start + places[i], args.width);
            residual[i] = vec4(0);
        }
        if (given(args.residual))
            UNROLLED (i, BATCH) residual[i] = load_four(row_of(args.residual), start + places[i], args.width);
        UNROLLED (i, BATCH) {
            vec4 sum = mix(vec4(0), x[i] + residual[i], lessThan(places[i] + STEPS, uvec4(NORM_WIDTH)));
            squares += dot(sum, sum);
        }
    }
    return squares;
}

// The factor that normalises each value of the piece.
void find_norms(inout vec4 factors[EACH])
{
    uint at_once = THREADS / NORM_LANES, end = min((WORKGROUP.x + 1) * PIECE, args.width);
    for (uint first = WORKGROUP.x * PIECE / NORM_WIDTH; first * NORM_WIDTH < end; first += at_once) {
        reduce_runs(false, add_squares((first + THREAD / NORM_LANES) * NORM_WIDTH), NORM_LANES);
        UNROLLED (i, EACH) UNROLLED (j, ALIGNED != 0 ? 1 : 4) {
            uint run = (first_column(i) + j) / NORM_WIDTH - first;
            float squares = run_result(false, min(run, at_once - 1), NORM_LANES);
            float factor = inversesqrt(squares / NORM_WIDTH + args.epsilon);
            if (run < at_once) UNROLLED (k, ALIGNED != 0 ? 4 : 1) factors[i][j + k] = factor;
        }
    }
}

vec4 load_gains(uint column)
{
    if (ALIGNED != 0) return load_four(args.gains, column % NORM_WIDTH, NORM_WIDTH);
    vec4 gains;
    UNROLLED (j, 4) gains[j] = FixedFloats(args.gains).at[(column + j) % NORM_WIDTH];
    return gains;
}

void quantise(vec4 x, uint column)
{
    float largest = lanes_max(largest_size(x), GROUP / 4);
    ivec4 codes = int8_codes(x, largest);
    reduce_runs(false, float(codes.x + codes.y + codes.z + codes.w), GROUP / 4);
    uvec2 row = row_at(args.operand, WORKGROUP.y, args.operand_bytes);
    if (column < args.width) Words(row).at[column / 4] = pack_bytes(codes);
    if (column < args.width && column % GROUP == 0) {
        float sum = run_result(false, THREAD / (GROUP / 4), GROUP / 4);
        Floats2(advance(row, args.width)).at[column / GROUP] = vec2(largest / 127, sum);
    }
}

void main()
{
    // Everything is asked for before anything is used.
    vec4 residual[EACH], gains[EACH], gate[EACH];
    uint signs[EACH];
    UNROLLED (i, EACH) {
        uint column = first_column(i);
        piece[i] = load_four(row_of(args.source), column, args.width);
        residual[i] = given(args.residual) ? load_four(row_of(args.residual), column, args.width) : vec4(0);
        gate[i] = given(args.gate) ? load_four(row_of(args.gate), column, args.width) : vec4(0);
        if (NORM_WIDTH != 0) gains[i] = load_gains(column);
        signs[i] = load_signs(args.signs, column, args.width);
    }
    vec4 factors[EACH];
    UNROLLED (i, EACH) factors[i] = vec4(1);
    if (NORM_WIDTH != 0) find_norms(factors);
    UNROLLED (i, EACH) {
        if (given(args.residual)) piece[i] += residual[i];
        if (given(args.sum)) store_four(row_of(args.sum), first_column(i), args.width, piece[i]);
        if (NORM_WIDTH != 0) piece[i] *= gains[i] * factors[i];
        if (given(args.gate))
            UNROLLED (j, 4) piece[i][j] *= sigmoid(gate[i][j]) * mix(1, gate[i][j], args.gate_is_silu != 0);
        if (given(args.plain)) store_four(row_of(args.plain), first_column(i), args.width, piece[i]);
        piece[i] *= signed_bytes(signs[i]);
    }
    if (!given(args.operand)) return;
    hadamard();
    UNROLLED (i, EACH) {
        if (GROUP != 0)
            quantise(piece[i], first_column(i));
        else
            store_four(row_of(args.operand), first_column(i), args.width, piece[i]);
    }
}
