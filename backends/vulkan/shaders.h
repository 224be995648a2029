/* The SPIR-V that the build makes from shaders/. */
#ifndef SPRIG_VULKAN_SHADERS_H
#define SPRIG_VULKAN_SHADERS_H

#include <stddef.h>
#include <stdint.h>

#include "shaders/arguments.h"

typedef struct shader {
    const char *name;
    const uint32_t *words;
    size_t bytes;
} shader;

extern const shader shader_append, shader_attend, shader_copy, shader_delta_mix, shader_delta_scan, shader_embed,
    shader_matmul_dot, shader_matmul_float, shader_matmul_plain, shader_matvec_dot, shader_matvec_float,
    shader_matvec_plain, shader_merge, shader_pick, shader_prepare, shader_stream;

enum { KERNEL_CONSTANTS = 8 };

/* A shader with its specialisation constants, by constant_id. */
typedef struct kernel {
    const shader *code;
    uint32_t constants[KERNEL_CONSTANTS];
} kernel;

/* The shader's words with every fma() marked as exact, for the caller to free. NULL if out of memory. */
uint32_t *shader_with_exact_fma(const shader *code, size_t *bytes);

#endif
