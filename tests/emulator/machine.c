/* A warp runs as far as it can, to a barrier or its end, before the next one starts. That is the schedule most
 * likely to show a missing barrier, in one order or the other. */
#include "machine.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK_BYTES = 128 << 10, SAVED_REGISTERS = 6, MOST_COPIES = 32, COPY_BYTES = 16 };

typedef struct fiber {
    void *stack;
    machine_step step;
    uint32_t copy_count;
} fiber;

typedef struct async_copy {
    void *to;
    const void *from;
} async_copy;

machine_state machine;

static machine_kernel *kernels;
static const machine_kernel *running;
static const void *running_argument;
static fiber fibers[MOST_THREADS];
static async_copy copies[MOST_THREADS][MOST_COPIES];
static void *scheduler;
static uint32_t lane_step, last_thread;
static size_t shared_bytes;
static const char *fault;

/* swapcontext would make a system call each time. */
void switch_stacks(void **save, void *next);
__asm__(".pushsection .text\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection\n");

static void complain(const char *why)
{
    if (!fault) fault = why;
}

void machine_join(machine_step step)
{
    fiber *self = &fibers[machine.thread.x];
    self->step = step;
    if (machine.thread.x == last_thread)
        switch_stacks(&self->stack, scheduler);
    else
        switch_stacks(&self->stack, fibers[machine.thread.x += lane_step].stack);
}

static void live(void)
{
    for (;;) {
        running->run(running_argument);
        if (fibers[machine.thread.x].copy_count) complain("ends without waiting for an asynchronous copy");
        machine_join(STEP_EXIT);
    }
}

/* A fault leaves its fibers in mid-kernel for good, so they get new stacks. */
static bool make_fibers(void)
{
    char *stacks = mmap(NULL, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) return false;
    for (size_t i = 0; i < MOST_THREADS; i++) {
        /* Staggered, or the tops of all stacks would share a few cache sets. */
        void (**top)(void) = (void (**)(void))(stacks + (i + 1) * STACK_BYTES - i % LANES * 448) - 2;
        *top = live;
        fibers[i] = (fiber){.stack = top - SAVED_REGISTERS};
    }
    return true;
}

/* Returns where the warp stopped: STEP_BARRIER or STEP_EXIT. */
static machine_step run_warp(uint32_t first, bool backwards)
{
    warp_registers *r = &machine.registers;
    last_thread = backwards ? first : first + LANES - 1;
    for (;;) {
        machine.thread.x = backwards ? first + LANES - 1 : first;
        switch_stacks(&scheduler, fibers[machine.thread.x].stack);
        machine_step step = fibers[first].step;
        for (uint32_t lane = 1; lane < LANES; lane++)
            if (fibers[first + lane].step != step) complain("has lanes that diverge at a barrier, shuffle or mma");
        if (fault) return STEP_EXIT;
        if (step <= STEP_BARRIER) return step;
        if (step != STEP_SHUFFLE) multiply_fragments(r, step);
        for (uint32_t lane = 0; step == STEP_SHUFFLE && lane < LANES; lane++)
            r->c[lane][0] = r->a[(lane ^ r->b[lane][0]) % LANES][0];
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
    if ((fault || !fibers[0].stack) && !make_fibers()) return "has no memory for its stacks";
    fault = NULL;
    running = kernel;
    running_argument = argument;
    lane_step = backwards ? UINT32_MAX : 1;
    machine.grid_size = grid;
    machine.block_size = (extent){threads, 1, 1};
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

void machine_check_alignment(const void *address, size_t bytes)
{
    if ((uintptr_t)address % bytes) complain("makes a misaligned access");
}

/* The bytes are poison until the wait. */
void machine_copy_async(void *to, const void *from)
{
    fiber *self = &fibers[machine.thread.x];
    machine_check_alignment(to, COPY_BYTES);
    machine_check_alignment(from, COPY_BYTES);
    if (self->copy_count == MOST_COPIES) complain("has too many asynchronous copies under way");
    if (fault) return;
    poison(to, COPY_BYTES);
    copies[machine.thread.x][self->copy_count++] = (async_copy){to, from};
}

void machine_copy_wait(void)
{
    fiber *self = &fibers[machine.thread.x];
    for (const async_copy *copy = copies[machine.thread.x]; self->copy_count; self->copy_count--, copy++)
        memcpy(copy->to, copy->from, COPY_BYTES);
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
