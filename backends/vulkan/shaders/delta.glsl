// What the two halves of the delta rule share.
ARGUMENTS(delta_arguments);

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

Floats logged_inputs(uint number, uint row)
{
    return Floats(advance(log_row(number, row), args.mixed_bytes));
}

// The convolution's inputs for the taps - 1 rows before the kept ones.
Floats history(uint row)
{
    return Floats(advance(segment.slot, args.history_offset + 4 * row * channel_count()));
}

// Rows count from the oldest of the history, through the kept rows, to the segment's own.
float conv_input(uint row, uint channel)
{
    uint kept = args.taps - 1, own = kept + segment.keep;
    Floats inputs = float_row(args.qkv, segment.first_row + max(row, own) - own, channel_count());
    if (row < own) inputs = row < kept ? history(row) : logged_inputs(1 - segment.written_log, row - kept);
    float x = inputs.at[channel];
    return row < own && segment.position == 0 ? 0 : x;
}
