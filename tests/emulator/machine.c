/* A warp runs as far as it can, to a barrier or its end, before the next one starts. That is the schedule most
 * likely to show a missing barrier, in one order or the other. */
#include "machine.h"

#include <string.h>
#include <sys/mman.h>

enum { STACK_BYTES = 128 << 10, MOST_COPIES = 32, COPY_BYTES = 16 };

typedef struct async_copy {
    void *to;
    const void *from;
    uint32_t group;
} async_copy;

machine_state machine;

static machine_kernel *kernels;
static const machine_kernel *running;
static const void *running_argument;
static async_copy copies[MOST_THREADS][MOST_COPIES];
static fiber scheduler;
static size_t shared_bytes;
static const char *fault;

static void complain(const char *why)
{
    if (!fault) fault = why;
}

static void live(void)
{
    for (;;) {
        machine.running->has_inputs = false;
        running->run(running_argument);
        if (!machine.running->has_inputs) complain("ends without awaiting its inputs");
        if (machine.running->copy_count) complain("ends without waiting for an asynchronous copy");
        MACHINE_JOIN(STEP_EXIT);
    }
}

/* A fault leaves its fibers in mid-kernel for good, so they get new stacks. */
static bool make_fibers(void)
{
    char *stacks = mmap(NULL, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) return false;
    for (size_t i = 0; i < MOST_THREADS; i++) {
        /* Staggered, or the tops of all stacks would share a few cache sets. A function expects a return address. */
        char *top = stacks + (i + 1) * STACK_BYTES - i % LANES * 448 - sizeof(void *);
        machine.fibers[i] = (fiber){.stack = top, .resume = live, .thread = (uint32_t)i};
    }
    return true;
}

static void link_lanes(uint32_t threads, bool backwards)
{
    for (uint32_t i = 0; i < threads; i++) {
        bool last = i % LANES == (backwards ? 0 : LANES - 1);
        machine.fibers[i].next = last ? &scheduler : &machine.fibers[backwards ? i - 1 : i + 1];
    }
}

/* Returns where the warp stopped: STEP_BARRIER or STEP_EXIT. */
static machine_step run_warp(uint32_t first, bool backwards)
{
    fiber *lanes = &machine.fibers[first];
    scheduler.next = &lanes[backwards ? LANES - 1 : 0];
    machine.running = &scheduler;
    for (;;) {
        MACHINE_JOIN(0);
        uint32_t request = lanes[0].request, differences = 0;
        _Pragma("GCC unroll 32") for (uint32_t lane = 1; lane < LANES; lane++) differences |=
            lanes[lane].request ^ request;
        if (differences) complain("has lanes that diverge at a barrier, shuffle or mma");
        if (fault) return STEP_EXIT;
        machine_step step = request & 0xff;
        if (step <= STEP_BARRIER) return step;
        uint32_t down = request >> 8 & 0xff;
        if (step != STEP_SHUFFLE) multiply_fragments(&machine.operands, step, down, request >> 16);
        for (uint32_t i = 0; step == STEP_SHUFFLE && i < down; i++)
            memcpy(machine.shuffled[i], machine.offered[i], sizeof machine.offered[i]);
    }
}

static void run_block(uint32_t warps, bool backwards)
{
    machine.block_serial++;
    shared_bytes = 0;
    for (uint32_t waiting = warps; waiting && !fault;) {
        waiting = 0;
        for (uint32_t i = 0; i < warps && !fault; i++)
            waiting += run_warp((backwards ? warps - 1 - i : i) * LANES, backwards) == STEP_BARRIER;
        if (waiting && waiting < warps) complain("has a barrier that some warps never reach");
    }
}

const char *machine_launch(const machine_kernel *kernel, extent grid, uint32_t threads, const void *argument,
                           bool backwards)
{
    if ((fault || !machine.fibers[0].stack) && !make_fibers()) return "has no memory for its stacks";
    fault = NULL;
    running = kernel;
    running_argument = argument;
    link_lanes(threads, backwards);
    machine.grid_size = grid;
    machine.threads = threads;
    uint64_t count = (uint64_t)grid.x * grid.y * grid.z;
    for (uint64_t i = 0; i < count && !fault; i++) {
        uint64_t at = backwards ? count - 1 - i : i;
        machine.block = (extent){at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y};
        run_block(threads / LANES, backwards);
    }
    return fault;
}

void poison(void *memory, size_t bytes)
{
    for (size_t i = 0; i < bytes / 4; i++)
        ((uint32_t *)memory)[i] = POISON;
}

void machine_claim_shared(void *memory, size_t bytes)
{
    poison(memory, bytes);
    if ((shared_bytes += bytes) > MOST_SHARED_BYTES) complain("uses more than 48 KB of shared memory");
}

void machine_refuse_access(void)
{
    complain(machine.running->has_inputs ? "makes a misaligned access" : "does not await its inputs first");
    for (;;)
        MACHINE_JOIN(STEP_EXIT);
}

/* The bytes are poison until the wait. */
void machine_copy_async(void *to, const void *from)
{
    fiber *self = machine.running;
    if (((uintptr_t)to | (uintptr_t)from) % COPY_BYTES || !self->has_inputs) machine_refuse_access();
    if (self->copy_count == MOST_COPIES) complain("has too many asynchronous copies under way");
    if (fault) return;
    poison(to, COPY_BYTES);
    copies[self->thread][self->copy_count++] = (async_copy){to, from, self->copy_groups};
}

void machine_copy_wait(uint32_t spared)
{
    fiber *self = machine.running;
    async_copy *mine = copies[self->thread];
    uint32_t left = 0;
    for (uint32_t i = 0; i < self->copy_count; i++) {
        if (self->copy_groups - mine[i].group > spared)
            memcpy(mine[i].to, mine[i].from, COPY_BYTES);
        else
            mine[left++] = mine[i];
    }
    self->copy_count = left;
}

void machine_register(machine_kernel *kernel)
{
    kernel->next = kernels;
    kernels = kernel;
}

const machine_kernel *machine_find(const char *name)
{
    const machine_kernel *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    return kernel;
}
