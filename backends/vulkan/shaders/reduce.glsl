// Sums and maxima over runs of `lanes` neighbouring threads, a power of two. The whole workgroup must call.
// Values are chosen with mix, as a branch around each load would make the loads wait for each other.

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
    UNROLLED (i, FAN_IN) part = combine(largest, part, mix(0, lane_values[first + (i & (near - 1))], i < near));
    if (THREAD % FAN_IN == 0) lane_parts[THREAD / FAN_IN] = part;
    barrier();
    if (lanes <= FAN_IN) return part;
    uint parts = lanes / FAN_IN, first_part = THREAD / FAN_IN & ~(parts - 1);
    float whole = 0;
    UNROLLED (i, THREADS / FAN_IN)
        whole = combine(largest, whole, mix(0, lane_parts[first_part + (i & (parts - 1))], i < parts));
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
