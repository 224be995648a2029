/* The activations of multiply_bytes. Each thread splits those that it needs and keeps them for its next tasks, which
 * costs less than fetching one thread's copy from that core's cache. */
#include "pass.h"

typedef struct kept_split {
    uint64_t pass_number;
    sprig_value_id id; /* A pass writes each value once. */
    uint32_t first, count;
    split_group groups[];
} kept_split;

bool takes_split(const cpu_kernels *kernels, const sprig_weight *weight)
{
    const sprig_encoding e = weight->encoding;
    return kernels->multiply_bytes && e.type == SPRIG_INT8 && e.group == SPLIT_COLUMNS && !e.has_offset;
}

static size_t row_bytes(uint32_t columns)
{
    return columns / SPLIT_COLUMNS * sizeof(split_group);
}

/* They should stay in the second-level cache while the weights stream past. */
uint32_t most_split_tokens(uint32_t columns)
{
    enum { MOST_BYTES = 256 << 10, FEWEST_TOKENS = 16 };
    return max_u32(FEWEST_TOKENS, (uint32_t)(MOST_BYTES / row_bytes(columns)));
}

size_t split_thread_bytes(const sprig_executable *pass, const sprig_matmul_op *op)
{
    const uint32_t columns = op->weights[0]->columns;
    for (uint32_t i = 0; i < op->count; i++)
        if (takes_split(pass->kernels, op->weights[i]))
            return round_up(sizeof(kept_split) + most_split_tokens(columns) * row_bytes(columns), 4096);
    return 0;
}

const split_group *split_rows(const sprig_executable *pass, sprig_value_id id, uint32_t first, uint32_t count,
                              uint32_t thread)
{
    kept_split *kept = (kept_split *)(pass->splits.data + thread * pass->split_bytes);
    if (kept->pass_number != pass->number || kept->id != id || kept->first != first || kept->count != count) {
        *kept = (kept_split){pass->number, id, first, count};
        pass->kernels->split_signs(kept->groups, code_row(pass, id, first), facts_row(pass, id, first),
                                   (size_t)count * value_of(pass, id)->width);
    }
    return kept->groups;
}
