/* Cuts text into pieces with the vocabulary's regular expressions. */
#include "tokenizer.h"

#include <stdlib.h>

enum {
    MAX_PATTERN_BYTES = 16384,
    MAX_LEAST_REPEATS = 256,
    ITEM_BYTES_PER_STEP = 64, /* A long class is searched from end to end for each character. */
    BUDGET_STEPS = 1 << 24,
    BUDGET_STEPS_PER_BYTE = 256,
    STACK_START = 32 << 10,
    STACK_LIMIT = 64 << 20,
};

/* Unicode's White_Space, which is \s to Hugging Face. PCRE2's own \s also takes U+180E. */
#define WHITE_SPACE "\\t\\n\\x0b\\f\\r\\x{85}\\p{Z}"

static void spell_out_spaces(const char *pattern, char *out)
{
    bool in_class = false;
    for (const char *c = pattern; *c; c++) {
        if (c[0] == '\\' && (c[1] == 's' || (c[1] == 'S' && !in_class))) {
            c++;
            out = stpcpy(out, in_class ? WHITE_SPACE : *c == 's' ? "[" WHITE_SPACE "]" : "[^" WHITE_SPACE "]");
            continue;
        }
        if (c[0] == '\\' && c[1])
            *out++ = *c++;
        else if (*c == '[' || *c == ']')
            in_class = *c == '[';
        *out++ = *c;
    }
    *out = '\0';
}

/* The largest n in any {n} or {n,m}. */
static unsigned long most_least_repeats(const char *pattern)
{
    unsigned long most = 0;
    for (const char *c = pattern; *c; c++) {
        unsigned long count = *c == '{' ? strtoul(c + 1, NULL, 10) : 0;
        if (count > most) most = count;
        if (c[0] == '\\' && c[1]) c += strchr("xo", c[1]) && c[2] == '{' ? 2 : 1;
    }
    return most;
}

/* These two can read far and then fail, which `charge` would not see. */
static sprig_status check_countable(const char *pattern, const pcre2_code *compiled, sprig_error *err)
{
    uint32_t references = 0;
    (void)pcre2_pattern_info(compiled, PCRE2_INFO_BACKREFMAX, &references);
    if (!references && most_least_repeats(pattern) <= MAX_LEAST_REPEATS) return SPRIG_OK;
    return sprig_fail(err, SPRIG_UNSUPPORTED,
                      "tokenizer: a split pattern may not have a back reference, or require over %d repeats: %s",
                      MAX_LEAST_REPEATS, pattern);
}

sprig_status split_compile(const char *pattern, pcre2_code **out, sprig_error *err)
{
    size_t length = strlen(pattern);
    if (length > MAX_PATTERN_BYTES)
        return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: a split pattern is longer than %d bytes", MAX_PATTERN_BYTES);
    char *spelt = malloc((length + 1) * sizeof WHITE_SPACE);
    if (!spelt) return text_no_memory(err);
    spell_out_spaces(pattern, spelt);
    int code = 0;
    PCRE2_SIZE offset = 0;
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    *out = pcre2_compile((PCRE2_SPTR)spelt, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
    free(spelt);
    if (!*out && code == PCRE2_ERROR_HEAP_FAILED) return text_no_memory(err);
    if (!*out) {
        PCRE2_UCHAR cause[160];
        pcre2_get_error_message(code, cause, sizeof cause);
        return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: bad split pattern (%s): %s", (char *)cause, pattern);
    }
    (void)pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE); /* Where there is no JIT, the interpreter runs. */
    return check_countable(pattern, *out, err);
}

/* Runs before each item of a pattern, and charges for the bytes that the last one moved over. PCRE2's own limit starts
 * afresh at each position and takes a run of any length as one step, so it would allow quadratic time. */
static int charge(pcre2_callout_block *at, void *user)
{
    encoder *e = user;
    size_t now = at->current_position, before = e->match_position, moved = now > before ? now - before : before - now;
    uint64_t steps = (1 + moved) * e->item_steps;
    if (steps > e->match_budget) return PCRE2_ERROR_MATCHLIMIT;
    e->match_budget -= steps;
    e->match_position = now;
    e->item_steps = 1 + at->next_item_length / ITEM_BYTES_PER_STEP;
    return 0;
}

sprig_status split_begin(encoder *e, size_t text_length)
{
    e->match = pcre2_match_data_create(1, NULL);
    e->match_context = pcre2_match_context_create(NULL);
    if (!e->match || !e->match_context) return text_no_memory(e->err);
    e->match_stack = pcre2_jit_stack_create(STACK_START, STACK_LIMIT, NULL);
    pcre2_jit_stack_assign(e->match_context, NULL, e->match_stack);
    pcre2_set_heap_limit(e->match_context, STACK_LIMIT >> 10);
    pcre2_set_match_limit(e->match_context, UINT32_MAX);
    pcre2_set_callout(e->match_context, charge, e);
    e->match_budget = BUDGET_STEPS + (uint64_t)text_length * BUDGET_STEPS_PER_BYTE;
    return SPRIG_OK;
}

void split_end(encoder *e)
{
    pcre2_match_data_free(e->match);
    pcre2_match_context_free(e->match_context);
    pcre2_jit_stack_free(e->match_stack);
}

sprig_status split_encode(encoder *e, sprig_string text, uint32_t first)
{
    if (text.length == 0) return SPRIG_OK;
    if (first == e->tokenizer->vocabulary->pattern_count) return bpe_encode(e, text);
    sprig_status status = SPRIG_OK;
    for (size_t at = 0; status == SPRIG_OK && at < text.length;) {
        e->match_position = at;
        e->item_steps = 1;
        int result = pcre2_match(e->tokenizer->patterns[first], (PCRE2_SPTR)text.data, text.length, at,
                                 PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, e->match, e->match_context);
        if (result == PCRE2_ERROR_NOMEMORY) return text_no_memory(e->err);
        if (result == PCRE2_ERROR_NOMATCH) return split_encode(e, string_part(text, at, text.length), first + 1);
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(e->match);
        if (result < 0 || span[0] < at || span[1] <= span[0])
            return sprig_fail(e->err, SPRIG_UNSUPPORTED, "tokenizer: split pattern %u backtracks too much on this text",
                              first + 1);
        sprig_string before = string_part(text, at, span[0]), match = string_part(text, span[0], span[1]);
        at = span[1];
        status = split_encode(e, before, first + 1);
        if (status == SPRIG_OK) status = split_encode(e, match, first + 1);
    }
    return status;
}
