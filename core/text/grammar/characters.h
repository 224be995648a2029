/* The three kinds of free text, and UTF-8 a byte at a time. The index and the machine must agree on these. */
#ifndef SPRIG_GRAMMAR_CHARACTERS_H
#define SPRIG_GRAMMAR_CHARACTERS_H

#include <sprig/base.h>

typedef enum text_kind {
    TEXT_QUOTED,  /* Inside a JSON string. */
    TEXT_RAW,     /* An argument, a parameter's name or prose. */
    TEXT_GUARDED, /* The start of an argument that must not be mistaken for an array or an object. */
    TEXT_KINDS,
} text_kind;

/* Whether a byte may do more than add to the text: end it, start an escape or complete a tag. */
static inline bool is_special(text_kind kind, uint8_t byte)
{
    return kind == TEXT_QUOTED ? byte == '"' || byte == '\\' : byte == '\n' || byte == '>';
}

static inline bool is_forbidden(text_kind kind, uint8_t byte)
{
    if (kind == TEXT_QUOTED) return byte < ' ';
    return kind == TEXT_RAW ? byte == 0 : byte <= ' ' || byte == '[' || byte == '{';
}

/* *left is how many bytes the character still needs, and *code its bits so far. False as soon as no ending could make
 * it valid. */
static inline bool character_feed(uint32_t *code, uint8_t *left, uint8_t byte)
{
    if (*left == 0) {
        if (byte < 0x80) return true;
        *left = (uint8_t)(1 + (byte >= 0xe0) + (byte >= 0xf0));
        *code = byte & 0x3fU >> *left;
        return byte >= 0xc2 && byte <= 0xf4;
    }
    *code = *code << 6 | (byte & 0x3fU);
    --*left;
    uint32_t lowest = *code << 6 * *left, shortest_form = *left == 2 ? 0x10000 : *left == 1 ? 0x800 : 0;
    if (*left == 0) *code = 0;
    return (byte & 0xc0) == 0x80 && lowest >= shortest_form && lowest <= 0x10ffff && lowest >> 11 != 0xd800 >> 11;
}

#endif
