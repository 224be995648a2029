/* An imitation of a card's multiprocessor, which runs one block at a time with a fiber for each thread. */
#ifndef EMULATOR_MACHINE_H
#define EMULATOR_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fresh memory holds this: a NaN as F32, F16 or BF16, whose bits survive arithmetic and so show up in results. */
#define POISON 0x7ff57ff5U

enum { LANES = 32, MOST_THREADS = 1024, MOST_SHARED_BYTES = 48 << 10, MOST_ARGUMENT_BYTES = 4096 };

typedef struct extent {
    uint32_t x, y, z;
} extent;

typedef struct machine_kernel {
    const char *name;
    void (*run)(const void *argument);
    size_t argument_bytes;
    uint32_t most_threads;
    struct machine_kernel *next;
} machine_kernel;

/* What a warp does together. Each lane leaves its operands and sleeps until all of them have. */
typedef enum machine_step {
    STEP_EXIT,
    STEP_BARRIER,
    STEP_SHUFFLE,
    STEP_MMA_U8,
    STEP_MMA_S8,
    STEP_MMA_BF16
} machine_step;

/* The low byte of a request is the step. A shuffle has `down` values, and an mma `down` x `across` fragments of A. */
#define REQUEST(step, down, across) ((step) | (down) << 8 | (across) << 16)

enum { MOST_DOWN = 2, MOST_ACROSS = 4, MOST_SHUFFLED = 16 };

/* c[m] += a[m][k] x b[k], lane by lane. */
typedef struct mma_operands {
    uint32_t a[MOST_DOWN][MOST_ACROSS][LANES][4], b[MOST_ACROSS][LANES][2], c[MOST_DOWN][LANES][4];
} mma_operands;

/* A sleeping thread. One that runs keeps everything else on its stack. */
typedef struct fiber {
    void *stack, *frame;
    void (*resume)(void);
    struct fiber *next; /* The next lane, or the scheduler. */
    uint32_t request, thread, copy_count, copy_groups;
    bool has_inputs; /* It has called await_inputs. */
} fiber;

typedef struct machine_state {
    mma_operands operands;
    /* Lanes that run first offer their next values before the last has read these, so a shuffle makes a copy. */
    float offered[MOST_SHUFFLED][LANES], shuffled[MOST_SHUFFLED][LANES];
    fiber *running;
    extent block, grid_size;
    uint32_t threads;
    uint64_t block_serial;
    fiber fibers[MOST_THREADS];
} __attribute__((aligned(64))) machine_state;
extern __attribute__((visibility("hidden"))) machine_state machine;

/* Sleeps until the rest of the warp has made its request. It is a jump and not a call, since a return into another
 * fiber would be mispredicted, and it saves only the registers that the compiler finds in use. */
#define MACHINE_JOIN(what)                                                                                             \
    __asm__ volatile("mov machine+%c[at_running](%%rip), %%rax\n"                                                      \
                     "movl %[request], %c[at_request](%%rax)\n"                                                        \
                     "lea 1f(%%rip), %%rcx\n"                                                                          \
                     "mov %%rsp, (%%rax); mov %%rbp, 8(%%rax); mov %%rcx, 16(%%rax)\n"                                 \
                     "mov 24(%%rax), %%rax\n"                                                                          \
                     "mov %%rax, machine+%c[at_running](%%rip)\n"                                                      \
                     "mov (%%rax), %%rsp; mov 8(%%rax), %%rbp; notrack jmp *16(%%rax)\n"                               \
                     "1:"                                                                                              \
                     :                                                                                                 \
                     : [at_running] "i"(offsetof(machine_state, running)), [request] "i"(what),                        \
                       [at_request] "i"(offsetof(fiber, request))                                                      \
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", \
                       "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",        \
                       "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")

/* For kernels. */
void machine_register(machine_kernel *kernel);
void machine_claim_shared(void *memory, size_t bytes);
void machine_copy_async(void *to, const void *from);
/* For the ended groups of copies, but for the latest `spared`. */
void machine_copy_wait(uint32_t spared);
/* Ends the launch, for an access that is misaligned or that comes before await_inputs. */
__attribute__((noreturn, cold)) void machine_refuse_access(void);

/* For the driver. Returns NULL, or what the kernel did wrong. */
const char *machine_launch(const machine_kernel *kernel, extent grid, uint32_t threads, const void *argument,
                           bool backwards);
const machine_kernel *machine_find(const char *name);
void poison(void *memory, size_t bytes);

/* mma.c */
void multiply_fragments(mma_operands *operands, machine_step step, uint32_t down, uint32_t across);

#ifdef __cplusplus
}
#endif

#endif
