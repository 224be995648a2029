// Sums and maxima over runs of `lanes` neighbouring threads, a power of two. The whole workgroup must call.

const uint FAN_IN = 16;
shared float lane_values[THREADS], lane_parts[THREADS / FAN_IN];

float combine(bool largest, float a, float b)
{
    return largest ? max(a, b) : a + b;
}

float reduce(bool largest, float value, uint lanes)
{
    lane_values[THREAD] = value;
    barrier();
    uint near = min(lanes, FAN_IN), first = THREAD & ~(near - 1);
    float part = 0;
    UNROLLED (i, FAN_IN) part = combine(largest, part, i < near ? lane_values[first + (i & (near - 1))] : 0);
    if (THREAD % FAN_IN == 0) lane_parts[THREAD / FAN_IN] = part;
    barrier();
    if (lanes <= FAN_IN) return part;
    float whole = 0;
    for (uint i = 0; i < lanes / FAN_IN; i++)
        whole = combine(largest, whole, lane_parts[(THREAD & ~(lanes - 1)) / FAN_IN + i]);
    return whole;
}

float lanes_sum(float value, uint lanes)
{
    return reduce(false, value, lanes);
}

// Of values that are not negative.
float lanes_max(float value, uint lanes)
{
    return reduce(true, value, lanes);
}
