// The arithmetic that matvec.comp and matmul.comp share, so that a row has the same bits from either.
//
// Columns are cut into blocks. A block gives one term for each weight row and token, and the terms are added in the
// order of the blocks. Each shader is compiled three times: with FLOATS, with INTEGER_DOT, and with neither.
#include "weights.glsl"
ARGUMENTS(matmul_arguments);

layout(constant_id = 4) const uint TOKENS = NARROW_TOKENS;
layout(constant_id = 5) const uint ALIGNED = 1; // Rows of float activations start at multiples of 16 bytes.

// A token's activations for a block are PARTS loads of 16 bytes.
#ifdef FLOATS
const uint BLOCK = FLOAT_BLOCK;
#else
const uint BLOCK = INTEGER_BLOCK;
#endif
const uint PARTS = 8, BLOCK_UNITS = BLOCK / 16 * PLANES, PART_UNITS = BLOCK_UNITS / PARTS;
// Quantised activations have a scale for this many columns.
const uint SOURCE_GROUP = TYPE == INT2 ? GROUP : 32;

matmul_product product;
uvec2 tile, source; // `source` is the workgroup's first token.
uint quad, last_token;
vec4 terms[NARROW_TOKENS];

// The kernel's own way to a block's codes and activations. `first` may vary, and what is added to it is a constant.
uvec4 block_unit(uint first, uint unit);
uvec4 block_part(uint block, uint token, uint first, uint part);
vec2 block_group(uint block, uint token, uint group);

// Finds the matrix that a workgroup of `rows` weight rows belongs to, and returns its number there.
uint choose_product(uint rows, uint tokens)
{
    uint number = WORKGROUP.x;
    product = args.products[0];
    UNROLLED (i, MATMUL_PRODUCTS - 1) {
        matmul_product next = args.products[i + 1];
        uint count = divide_up(product.rows, rows);
        if (number >= count) {
            number -= count;
            product = next;
        }
    }
    source = row_at(args.source, WORKGROUP.y * tokens, args.source_bytes);
    last_token = args.tokens - 1 - WORKGROUP.y * tokens;
    return number;
}

// Tokens past the last stand for the last.
uvec2 token_row(uint token)
{
    return advance(source, min(token, last_token) * args.source_bytes);
}

uvec4 load_part(uint block, uint token, uint part)
{
    if (ALIGNED != 0) return FixedWords4(advance(token_row(token), 16 * (block * PARTS + part))).at[0];
    uint column = block * BLOCK + 4 * part;
    uvec4 x;
    UNROLLED (i, 4) x[i] = column + i < args.columns ? FixedWords(token_row(token)).at[column + i] : 0;
    return x;
}

// The scale and the sum of a group of activations' codes.
vec2 load_group(uint block, uint token, uint group)
{
    return FixedFloats2(advance(token_row(token), args.columns + 8 * (block * (BLOCK / SOURCE_GROUP) + group))).at[0];
}

#ifdef FLOATS

// Eight loads of weights are in flight together, unless registers are short.
const uint STEP_UNITS = TOKENS < NARROW_TOKENS ? 8 : PART_UNITS, STEP_PARTS = STEP_UNITS / PART_UNITS;

void find_terms(uint block, uint first_token)
{
    UNROLLED (t, TOKENS) terms[t] = vec4(0);
    for (uint first = 0; first < PARTS; first += STEP_PARTS) {
        uvec4 loaded[STEP_UNITS];
        UNROLLED (i, STEP_UNITS) loaded[i] = block_unit(first * PART_UNITS, i);
        UNROLLED (part, STEP_PARTS) {
            vec4 weights[4], x[TOKENS];
            UNROLLED (t, TOKENS) x[t] = uintBitsToFloat(block_part(block, first_token + t, first, part));
            UNROLLED (c, 4) weights[c] = float_column(loaded[(4 * part + c) * BITS / 32], c);
            UNROLLED (t, TOKENS) UNROLLED (c, 4) terms[t] = exact_fma(weights[c], vec4(x[t][c]), terms[t]);
        }
    }
}

#else

#ifdef INTEGER_DOT
// OpSDot on packed bytes, which this compiler has no name for.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(uint a, uint b, spirv_literal int format);

#define Bytes uint
#define Sums ivec4
#define unpack_codes(word) (word)
#define unpack_activations(word) (word)

int add_dot(int sum, uint a, uint b)
{
    return sum + packed_dot(a, b, 0);
}
#else
// Floats multiply at full rate on every card, and these sums stay below 2^24, so they are exact too.
#define Bytes vec4
#define Sums vec4
#define unpack_codes(word) (BITS == 8 ? signed_bytes(word) : vec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xff))
#define unpack_activations(word) signed_bytes(word)

float add_dot(float sum, vec4 a, vec4 b)
{
    return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}
#endif

// The columns over which both scales hold.
const uint SPAN = GROUP < SOURCE_GROUP ? GROUP : SOURCE_GROUP;
// Two parts at a time let their loads overlap, but with many tokens they take too many registers.
const uint STEP_PARTS = SPAN < 32 || TOKENS == NARROW_TOKENS ? 1 : 2;
Sums sums[NARROW_TOKENS];

// A field that can stay below 128 where it lies in its byte is not shifted down. That multiplies its row's sums by a
// power of two, which is divided out exactly.
const vec4 FIELD_FACTORS = vec4(1, 0.25, 0.0625, 1);

uint field_codes(uint word, uint row)
{
    return BITS == 2 && row < 3 ? word & 0x03030303 << 2 * row : row_codes(word, row);
}

void add_part(uint block, uint first_token, uint first, uint part)
{
    uvec4 planes[4], x[NARROW_TOKENS];
    UNROLLED (p, PLANES) planes[p] = block_unit(first * PLANES, part * PLANES + p);
    UNROLLED (t, TOKENS) x[t] = block_part(block, first_token + t, first, part);
    UNROLLED (w, 4) {
        Bytes codes[4];
        UNROLLED (r, 4) {
            uint word = field_codes(planes[r * BITS / 8][w], r);
            codes[r] = unpack_codes(word);
        }
        UNROLLED (t, TOKENS) {
            Bytes activations = unpack_activations(x[t][w]);
            UNROLLED (r, 4) sums[t][r] = add_dot(sums[t][r], codes[r], activations);
        }
    }
}

// `group` is the scale and the sum of the activations' codes. Spans of 16 have no zero or offset to need the sum.
vec4 add_span(vec4 term, vec4 dots, vec4 scales, vec4 offsets, vec2 group)
{
    if (BITS == 2) dots *= FIELD_FACTORS;
    precise vec4 weighted = scales * (ZERO != 0 ? dots - ZERO * group.y : dots);
    if (HAS_OFFSET != 0) weighted += offsets * group.y;
    precise vec4 result = SPAN == BLOCK ? weighted * group.x : term + weighted * group.x;
    return result;
}

void find_terms(uint block, uint first_token)
{
    UNROLLED (t, TOKENS) terms[t] = vec4(0);
    uint spans = SPAN == BLOCK ? 1 : min(BLOCK, args.columns - block * BLOCK) / SPAN;
    for (uint span = 0; span < spans; span++) {
        uint column = block * BLOCK + span * SPAN;
        // Early to hide their latency, unless registers are short.
        vec4 scales = TOKENS < NARROW_TOKENS ? load_scales(tile, quad, args.columns, column / GROUP) : vec4(0);
        UNROLLED (t, TOKENS) sums[t] = Sums(0);
        for (uint part = 0; part < SPAN / 16; part += STEP_PARTS)
            UNROLLED (i, STEP_PARTS) add_part(block, first_token, span * (SPAN / 16) + part, i);
        if (TOKENS == NARROW_TOKENS) scales = load_scales(tile, quad, args.columns, column / GROUP);
        vec4 offsets = HAS_OFFSET != 0 ? load_offsets(tile, quad, args.columns, column / GROUP) : vec4(0);
        vec2 groups[NARROW_TOKENS];
        UNROLLED (t, TOKENS) groups[t] = block_group(block, first_token + t, span * SPAN / SOURCE_GROUP);
        UNROLLED (t, TOKENS) terms[t] = add_span(terms[t], vec4(sums[t]), scales, offsets, groups[t]);
    }
}

#endif
