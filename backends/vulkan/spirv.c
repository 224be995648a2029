/* GLSL's `precise` does not reach fma(), as glslang decorates only operators. Without the decoration a driver may fuse
 * one pipeline's multiply-adds and split another's, and the same sum would have other bits. */
#include "shaders.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_WORDS = 5, OP_EXT_INST = 12, OP_DECORATE = 71, GLSL_FMA = 50, NO_CONTRACTION = 42 };

static uint32_t opcode(const uint32_t *instruction)
{
    return *instruction & 0xffff;
}

static const uint32_t *next(const uint32_t *instruction)
{
    return instruction + (*instruction >> 16);
}

uint32_t *shader_with_exact_fma(const shader *code, size_t *bytes)
{
    /* A decoration is shorter than what it decorates. */
    uint32_t *words = malloc(2 * code->bytes);
    if (!words) return NULL;
    const uint32_t *end = code->words + code->bytes / sizeof *words, *decorations = code->words + HEADER_WORDS;
    while (opcode(decorations) != OP_DECORATE)
        decorations = next(decorations);
    uint32_t *out = mempcpy(words, code->words, (decorations - code->words) * sizeof *words);
    for (const uint32_t *at = decorations; at < end; at = next(at)) {
        if (opcode(at) != OP_EXT_INST || at[4] != GLSL_FMA) continue;
        *out++ = 3 << 16 | OP_DECORATE;
        *out++ = at[2];
        *out++ = NO_CONTRACTION;
    }
    out = mempcpy(out, decorations, (end - decorations) * sizeof *words);
    *bytes = (out - words) * sizeof *words;
    return words;
}
