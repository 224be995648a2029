#version 450
// Join and gather.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(copy_arguments);

layout(local_size_x = COPY_COLUMNS) in;

void main()
{
    uint column = WORKGROUP.x * COPY_COLUMNS + THREAD, row = WORKGROUP.y;
    if (column >= args.width) return;
    uint source_row = given(args.source_rows) ? FixedWords(args.source_rows).at[row] : row;
    Words(row_at(args.result, row, 4 * args.result_width)).at[column] =
        Words(row_at(args.source, source_row, 4 * args.width)).at[column];
}
