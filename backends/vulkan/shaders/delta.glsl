// What the two halves of the delta rule share.
ARGUMENTS(delta_arguments);

layout(constant_id = 0) const uint PADDED = 128;
layout(constant_id = 1) const uint TAPS = 4;

pass_segment segment;

uint head_count()
{
    return 2 * args.key_heads + args.value_heads;
}

uint channel_count()
{
    return head_count() * args.width;
}

uvec2 log_row(uint number, uint row)
{
    return advance(segment.slot, args.log_offset + (number * LOG_ROWS + row) * 2 * args.mixed_bytes);
}

uvec2 logged_inputs(uint number, uint row)
{
    return advance(log_row(number, row), args.mixed_bytes);
}

// The convolution's inputs for the taps - 1 rows before the kept ones.
uvec2 history(uint row)
{
    return advance(segment.slot, args.history_offset + 4 * row * channel_count());
}

// Rows count from the oldest of the history, through the kept rows, to the segment's own. There is no branch, so
// that the loads for all taps overlap.
float conv_input(uint row, uint channel)
{
    uint kept = TAPS - 1, own = kept + segment.keep;
    uvec2 earlier = mix(logged_inputs(1 - segment.written_log, row - kept), history(row), bvec2(row < kept));
    uvec2 inputs = mix(row_at(args.qkv, segment.first_row + row - own, 4 * channel_count()), earlier, bvec2(row < own));
    return mix(Floats(inputs).at[channel], 0, max(segment.position, uint(row >= own)) == 0);
}
