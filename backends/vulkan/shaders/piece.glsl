// A piece of a row in shared memory, holding whole Hadamard blocks.

#define THREADS 256
layout(local_size_x = THREADS) in;
layout(constant_id = 4) const uint PIECE = 1024;
shared float piece[PIECE];

// The signs are bytes of +1 or -1.
float load_sign(uvec2 signs, uint column)
{
    return float(bitfieldExtract(int(Words(signs).at[column / 4]), int(8 * (column % 4)), 8));
}

// Returns the factor that the results still lack. There is a barrier at each end.
float hadamard(uint count, uint block)
{
    barrier();
    for (uint stride = 1; stride < block; stride *= 2) {
        for (uint pair = THREAD; pair < count / 2; pair += THREADS) {
            uint low = 2 * pair - (pair & (stride - 1));
            float a = piece[low], b = piece[low + stride];
            piece[low] = a + b;
            piece[low + stride] = a - b;
        }
        barrier();
    }
    return block > 1 ? inversesqrt(float(block)) : 1;
}
