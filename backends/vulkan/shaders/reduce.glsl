// Sums and maxima over runs of `lanes` neighbouring threads: a constant, and a power of two from 4 up.

// Every thread's value, then one for every four of those, then one for every sixteen.
const uint FOURS = THREADS, SIXTEENS = FOURS + THREADS / 4;
shared float lane_values[SIXTEENS + THREADS / 16];

float combine(bool largest, float a, float b)
{
    return largest ? max(a, b) : a + b;
}

float combine_four(bool largest, uint first)
{
    vec4 x = vec4(lane_values[first], lane_values[first + 1], lane_values[first + 2], lane_values[first + 3]);
    return combine(largest, combine(largest, x.x, x.y), combine(largest, x.z, x.w));
}

// The whole workgroup must call. Until the next call, any thread may then ask for any run's result.
void reduce_runs(bool largest, float value, uint lanes)
{
    lane_values[THREAD] = value;
    barrier();
    if (THREAD < THREADS / 4) lane_values[FOURS + THREAD] = combine_four(largest, 4 * THREAD);
    barrier();
    if (lanes <= 32) return;
    if (THREAD < THREADS / 16) lane_values[SIXTEENS + THREAD] = combine_four(largest, FOURS + 4 * THREAD);
    barrier();
}

float run_result(bool largest, uint run, uint lanes)
{
    uint count = lanes <= 32 ? lanes / 4 : lanes / 16, first = (lanes <= 32 ? FOURS : SIXTEENS) + run * count;
    float parts[16];
    UNROLLED (i, 16) if (i < count) parts[i] = lane_values[first + i];
    UNROLLED (i, 15) if (i + 1 < count) parts[0] = combine(largest, parts[0], parts[i + 1]);
    return parts[0];
}

float lanes_sum(float value, uint lanes)
{
    reduce_runs(false, value, lanes);
    return run_result(false, THREAD / lanes, lanes);
}

float lanes_max(float value, uint lanes)
{
    reduce_runs(true, value, lanes);
    return run_result(true, THREAD / lanes, lanes);
}
