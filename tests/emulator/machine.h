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

/* An mma's operands, lane by lane. A shuffle reads a[0] and b[0], and writes c[0]. */
typedef struct warp_registers {
    uint32_t a[LANES][4], b[LANES][2], c[LANES][4];
} warp_registers;

typedef struct machine_state {
    extent thread, block, block_size, grid_size;
    uint64_t block_serial;
    warp_registers registers;
} machine_state;
extern machine_state machine;

/* For kernels. */
void machine_register(machine_kernel *kernel);
void machine_join(machine_step step);
void machine_claim_shared(void *memory, size_t bytes);
void machine_copy_async(void *to, const void *from);
void machine_copy_wait(void);
void machine_check_alignment(const void *address, size_t bytes);

/* For the driver. Returns NULL, or what the kernel did wrong. */
const char *machine_launch(const machine_kernel *kernel, extent grid, uint32_t threads, const void *argument,
                           bool backwards);
const machine_kernel *machine_find(const char *name);
void poison(void *memory, size_t bytes);

/* mma.c. Where element `i` of a lane's fragment lies, for elements of `bits` bits. */
typedef struct fragment_place {
    int row, column;
} fragment_place;
fragment_place place_in_a(int lane, int i, int bits);
fragment_place place_in_b(int lane, int i, int bits);
fragment_place place_in_c(int lane, int i);
void multiply_fragments(warp_registers *r, machine_step step);

#ifdef __cplusplus
}
#endif

#endif
