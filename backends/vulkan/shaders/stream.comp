#version 450
// Reads memory and nothing else, to measure how fast that can be.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(stream_arguments);

const uint THREADS = 256;
layout(local_size_x = THREADS) in;

void main()
{
    Words4 source = Words4(row_at(args.source, WORKGROUP.x, STREAM_BYTES));
    uvec4 seen = uvec4(0);
    UNROLLED (i, STREAM_BYTES / 16 / THREADS) seen |= source.at[i * THREADS + THREAD];
    // The host left a bit set in every word, but the compiler cannot know that.
    if (seen == uvec4(0)) source.at[THREAD] = uvec4(1);
}
