// What attend.comp and merge.comp share: a bundle of rows, what each row sees, and where its partial sums go.
#include "kv.glsl"
ARGUMENTS(attend_arguments);

const float NO_SCORE = -1e30;
pass_segment segment;
uint first_row, row_count;

void open_bundle()
{
    first_row = FixedWords(args.bundles).at[WORKGROUP.y];
    segment = segment_of(args.segments, args.row_segments, first_row);
    row_count = min(args.bundle_rows, segment.first_row + segment.rows - first_row);
}

// The first position that a row of the bundle sees, and one past the last.
uvec2 visible(uint row)
{
    uint next = segment.position + first_row + row - segment.first_row + 1;
    uint first = max(segment.first_visible, args.window != 0 && next > args.window ? next - args.window : 0);
    return uvec2(first, args.both_ways != 0 ? segment.position + segment.rows : next);
}

Floats4 partial_of(uint row, uint head, uint split)
{
    uint number = ((WORKGROUP.y * args.bundle_rows + row) * args.layer.heads + head) * args.splits + split;
    return Floats4(row_at(args.partials, number, 4 * PADDED + 16));
}
