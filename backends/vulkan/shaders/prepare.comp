#version 450
// One workgroup for each piece of each row. Each works out the norms that it needs, so none waits for another.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "piece.glsl"
#include "reduce.glsl"
ARGUMENTS(prepare_arguments);

// Loops over memory take this many values at a time, so that their loads overlap.
const uint BATCH = 4;
uint first, count;

Floats row_of(uvec2 value)
{
    return float_row(value, WORKGROUP.y, args.width);
}

vec4 load_batch(Floats row, uvec4 columns)
{
    return vec4(row.at[columns.x], row.at[columns.y], row.at[columns.z], row.at[columns.w]);
}

vec4 load_sums(uvec4 columns)
{
    vec4 x = load_batch(row_of(args.source), columns);
    return given(args.residual) ? x + load_batch(row_of(args.residual), columns) : x;
}

// Leaves in `piece` the factor that normalises each value.
void find_norms()
{
    uint lanes = args.norm_lanes, lane = THREAD & (lanes - 1), width = args.norm_width, end = first + count;
    for (uint runs = first / width * width; runs < end; runs += THREADS / lanes * width) {
        uint run = runs + THREAD / lanes * width;
        float squares = 0;
        for (uint i = lane; run < end && i < width; i += BATCH * lanes) {
            uvec4 places = i + lanes * uvec4(0, 1, 2, 3);
            vec4 x = mix(vec4(0), load_sums(run + min(places, width - 1)), lessThan(places, uvec4(width)));
            squares += dot(x, x);
        }
        float factor = inversesqrt(lanes_sum(squares, lanes) / width + args.epsilon);
        for (uint i = max(run, first) + lane; i < min(run + width, end); i += lanes)
            piece[i - first] = factor;
    }
    barrier();
}

void store_batch(uvec2 value, uvec4 places, vec4 x)
{
    if (!given(value)) return;
    Floats row = row_of(value);
    UNROLLED (j, BATCH) if (places[j] < count) row.at[first + places[j]] = x[j];
}

void fill_piece()
{
    for (uint i = THREAD; i < count; i += BATCH * THREADS) {
        uvec4 places = i + THREADS * uvec4(0, 1, 2, 3), columns = first + min(places, count - 1);
        vec4 gains = args.norm_width != 0 ? load_batch(Floats(args.gains), columns % args.norm_width) : vec4(1);
        vec4 gate = given(args.gate) ? load_batch(row_of(args.gate), columns) : vec4(0), signs = vec4(1);
        if (given(args.signs)) UNROLLED (j, BATCH) signs[j] = load_sign(args.signs, columns[j]);
        vec4 sums = load_sums(columns), x = sums * gains;
        if (args.norm_width != 0) UNROLLED (j, BATCH) x[j] *= piece[places[j]];
        if (given(args.gate)) UNROLLED (j, BATCH) x[j] *= sigmoid(gate[j]) * mix(1, gate[j], args.gate_is_silu != 0);
        UNROLLED (j, BATCH) piece[places[j]] = x[j] * signs[j];
        store_batch(args.sum, places, sums);
        store_batch(args.plain, places, x);
    }
}

void quantise(float factor)
{
    uvec2 row = row_at(args.operand, WORKGROUP.y, args.operand_bytes);
    uint lanes = args.group / 4;
    for (uint start = 0; start < count; start += 4 * THREADS) {
        uint i = start + 4 * THREAD;
        vec4 x = i < count ? factor * vec4(piece[i], piece[i + 1], piece[i + 2], piece[i + 3]) : vec4(0);
        float largest = lanes_max(largest_size(x), lanes);
        ivec4 codes = int8_codes(x, largest);
        float sum = lanes_sum(float(codes.x + codes.y + codes.z + codes.w), lanes);
        if (i < count) Words(row).at[(first + i) / 4] = pack_bytes(codes);
        if (i < count && (THREAD & (lanes - 1)) == 0)
            Floats2(advance(row, args.width)).at[(first + i) / args.group] = vec2(largest / 127, sum);
    }
}

void main()
{
    first = WORKGROUP.x * PIECE;
    count = min(PIECE, args.width - first);
    if (args.norm_width != 0) find_norms();
    fill_piece();
    if (!given(args.operand)) return;
    float factor = hadamard(count, args.block);
    if (args.group != 0)
        quantise(factor);
    else
        for (uint i = THREAD; i < count; i += THREADS)
            row_of(args.operand).at[first + i] = factor * piece[i];
}
