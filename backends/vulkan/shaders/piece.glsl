// A piece of a row that holds whole Hadamard blocks. It stays in registers, as fours of neighbouring values.

layout(constant_id = 4) const uint THREADS = 256;
layout(constant_id = 5) const uint EACH = 1; // Fours in a thread.
layout(constant_id = 6) const uint BLOCK = 0;
layout(constant_id = 7) const uint ALIGNED = 1; // Every width is a multiple of four.
layout(local_size_x_id = 4) in;
const uint PIECE = 4 * EACH * THREADS;
const uvec4 STEPS = uvec4(0, 1, 2, 3);

vec4 piece[EACH];
shared vec4 exchanged[EACH * THREADS];

uint first_column(uint four)
{
    return WORKGROUP.x * PIECE + 4 * (four * THREADS + THREAD);
}

// Past the width, some other values of the row stand in, so that no load waits behind a branch.
vec4 load_four(uvec2 row, uint column, uint width)
{
    if (ALIGNED != 0) return FixedFloats4(advance(row, 4 * min(column, width - 4))).at[0];
    vec4 x;
    UNROLLED (j, 4) x[j] = FixedFloats(row).at[min(column + j, width - 1)];
    return x;
}

void store_four(uvec2 row, uint column, uint width, vec4 x)
{
    if (ALIGNED == 0) {
        UNROLLED (j, 4) if (column + j < width) Floats(row).at[column + j] = x[j];
    } else if (column < width) {
        Floats4(advance(row, 4 * column)).at[0] = x;
    }
}

// Four signs, as bytes of +1 or -1.
uint load_signs(uvec2 signs, uint column, uint width)
{
    return given(signs) ? FixedWords(signs).at[min(column, width - 1) / 4] : 0x01010101;
}

// The butterflies for one or two bits of a four's number. Each thread works out only its own values.
void exchange(uint stride, bool two_bits)
{
    UNROLLED (i, EACH) exchanged[i * THREADS + THREAD] = piece[i];
    barrier();
    UNROLLED (i, EACH) {
        uint own = i * THREADS + THREAD;
        vec4 others[3];
        UNROLLED (j, 3) if (j == 0 || two_bits) others[j] = exchanged[own ^ (j + 1) * stride];
        float low = (own & stride) != 0 ? -1 : 1, high = (own & 2 * stride) != 0 ? -1 : 1;
        piece[i] = low * piece[i] + others[0];
        if (two_bits) piece[i] = high * piece[i] + (low * others[1] + others[2]);
    }
    barrier();
}

void hadamard()
{
    UNROLLED (i, EACH) {
        if (BLOCK >= 2) piece[i] = piece[i].xxzz + vec4(1, -1, 1, -1) * piece[i].yyww;
        if (BLOCK >= 4) piece[i] = piece[i].xyxy + vec4(1, 1, -1, -1) * piece[i].zwzw;
    }
    UNROLLED (step, 5) if (4 << 2 * step < BLOCK) exchange(1 << 2 * step, 8 << 2 * step < BLOCK);
    if (BLOCK >= 2) UNROLLED (i, EACH) piece[i] *= inversesqrt(float(BLOCK));
}
