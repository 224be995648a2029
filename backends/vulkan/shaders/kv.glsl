// How one KV head lies in a page, so that neighbouring threads read neighbouring bytes.
//   Keys:   [8 values of the head][position]       Values: [position][4 values of the head]
// With int8, each is followed by its scales, as [group of 32][position].

layout(constant_id = 0) const uint PADDED = 256;
layout(constant_id = 1) const uint IS_INT8 = 0;

uvec2 page_keys(pass_segment segment, kv_layer layer, uint page, uint kv_head)
{
    return advance(FixedWords2(segment.pages).at[page], layer.offset + 2 * kv_head * layer.half_bytes);
}

uvec2 kv_scale_address(uvec2 codes, uint group, uint place)
{
    return advance(codes, PAGE_ROWS * PADDED + 4 * (group * PAGE_ROWS + place));
}
