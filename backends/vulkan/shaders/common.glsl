// Shaders reach memory by device address alone, so no binding limits the size of a tensor. They exchange values
// through shared memory alone, so nothing depends on the size of a subgroup.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

#define uint32_t uint
#define uint64_t uvec2
#define STRUCT
#include "arguments.h"

// A Fixed array is one that the dispatch does not write, so a load that all threads share can be a scalar one.
// An index that varies costs 64-bit arithmetic, so loops advance an address once and index it with constants.
#define ARRAY(name, type, alignment) \
    layout(buffer_reference, std430, buffer_reference_align = alignment) buffer name { type at[]; }; \
    layout(buffer_reference, std430, buffer_reference_align = alignment) readonly buffer Fixed##name { type at[]; }
ARRAY(Floats, float, 4);
ARRAY(Floats2, vec2, 8);
ARRAY(Floats4, vec4, 16);
ARRAY(Words, uint, 4);
ARRAY(Words2, uvec2, 8);
ARRAY(Words4, uvec4, 16);
ARRAY(Segments, pass_segment, 8);

// The host cuts a grid that is too large or too slow into several dispatches, each with its own origin.
#define ARGUMENTS(type) layout(push_constant) uniform Pushed { uvec2 origin; type args; }
#define WORKGROUP (gl_WorkGroupID.xy + origin)
#define THREAD gl_LocalInvocationID.x
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

bool given(uvec2 address)
{
    return (address.x | address.y) != 0;
}

uvec2 advance(uvec2 address, uint bytes)
{
    uint carry, low = uaddCarry(address.x, bytes, carry);
    return uvec2(low, address.y + carry);
}

// The product may pass 32 bits.
uvec2 row_at(uvec2 address, uint row, uint row_bytes)
{
    uint high, low;
    umulExtended(row, row_bytes, high, low);
    return advance(address, low) + uvec2(0, high);
}

Floats float_row(uvec2 address, uint row, uint width)
{
    return Floats(row_at(address, row, 4 * width));
}

uint divide_up(uint count, uint step)
{
    return (count + step - 1) / step;
}

uint padded(uint width)
{
    return divide_up(width, PADDING) * PADDING;
}

pass_segment segment_of(uvec2 segments, uvec2 row_segments, uint row)
{
    return FixedSegments(segments).at[FixedWords(row_segments).at[row]];
}

float sigmoid(float x)
{
    return 1 / (1 + exp(min(-x, 80)));
}

float largest_size(vec4 x)
{
    return max(max(abs(x.x), abs(x.y)), max(abs(x.z), abs(x.w)));
}

ivec4 int8_codes(vec4 x, float largest)
{
    return largest < 1e-30 ? ivec4(0) : ivec4(roundEven(x * (127 / largest)));
}

uint pack_bytes(ivec4 codes)
{
    uvec4 bytes = (uvec4(codes) & 0xff) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

vec4 signed_bytes(uint word)
{
    return vec4(ivec4(word) << ivec4(24, 16, 8, 0) >> 24);
}

vec4 from_bf16(uvec2 halves)
{
    return uintBitsToFloat(uvec4(halves.x << 16, halves.x & 0xffff0000, halves.y << 16, halves.y & 0xffff0000));
}

// For sums that two pipelines must agree on: the driver may neither split nor reorder this. See spirv.c.
vec4 exact_fma(vec4 a, vec4 b, vec4 c)
{
    precise vec4 result = fma(a, b, c);
    return result;
}
