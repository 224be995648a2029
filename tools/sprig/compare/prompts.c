/* The questions, and the filler that takes them to a depth. */
#include "comparison.h"

#include "../input.h"

#include <math.h>

/* Prose, code, facts and editing, since a drafter's luck depends on the kind of text. */
static const char *const built_in[] = {
    "Tell me a long story about a gardener who finds a very old seed, plants it in a pot by the window, and waits "
    "through a hard winter to see what it will become. Give the people names and let them talk to each other.",
    "Write a Python function that reads a text file, counts how often each word occurs, and returns the ten most "
    "common words with their counts. Ignore case and punctuation. Add a docstring, and then explain each step.",
    "Explain why the sky is blue at noon and red at sunset, why clouds are white, and why the sky over the Moon is "
    "black even by day. Write several paragraphs for a curious reader who has never studied physics.",
    "Correct the spelling in this text, and then list your changes: \"The libary opens at nine on weekdays and at ten "
    "on Saterdays. Readers may borow up to twelve books for three weeks, and can renew them twice unless somone else "
    "is waiting. Childern under eight must come with an adult.\"",
};

static sprig_status add_question(comparison *c, const char *source, sprig_string text, sprig_error *err)
{
    batch *q = &c->questions;
    if (!text.length) return sprig_fail(err, SPRIG_INVALID, "%s: the prompt is empty", source);
    if (q->count == MOST_PROMPTS)
        return sprig_fail(err, SPRIG_INVALID, "%s: too many prompts; the limit is %d", source, MOST_PROMPTS);
    input added = {.name = source};
    if (!buffer_append(&added.text, text.data, text.length)) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    q->texts[q->count++] = added.text;
    return input_check_utf8(&added, err);
}

static sprig_status add_lines(comparison *c, const input *in, sprig_error *err)
{
    uint32_t before = c->questions.count;
    sprig_string text = buffer_view(&in->text);
    for (size_t at = 0, length = 0; at < text.length; at += length + 1) {
        length = strcspn(text.data + at, "\r\n");
        if (strspn(text.data + at, " \t") == length) continue;
        sprig_status status = add_question(c, in->name, (sprig_string){text.data + at, length}, err);
        if (status != SPRIG_OK) return status;
    }
    return c->questions.count > before ? SPRIG_OK : sprig_fail(err, SPRIG_BAD_FILE, "%s: holds no prompts", in->name);
}

static sprig_status add_given(comparison *c, const given_flag *given, sprig_error *err)
{
    const char *name = given->flag->name;
    if (strcmp(name, "--prompt") == 0)
        return add_question(c, name, (sprig_string){given->text, strlen(given->text)}, err);
    bool whole = strcmp(name, "--prompt-file") == 0;
    if (!whole && strcmp(name, "--prompts") != 0) return SPRIG_OK;
    input in;
    sprig_status status = input_read_file(&in, given->text, err);
    if (status == SPRIG_OK) status = input_check_narrow(&in, err);
    input_unify_line_ends(&in);
    if (status == SPRIG_OK)
        status = whole ? add_question(c, in.name, buffer_view(&in.text), err) : add_lines(c, &in, err);
    buffer_free(&in.text);
    return status;
}

sprig_status prompts_read(comparison *c, sprig_error *err)
{
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; status == SPRIG_OK && i < c->args->count; i++)
        status = add_given(c, &c->args->given[i], err);
    if (c->questions.count) return status;
    for (size_t i = 0; status == SPRIG_OK && i < sizeof built_in / sizeof *built_in; i++)
        status = add_question(c, "built in", (sprig_string){built_in[i], strlen(built_in[i])}, err);
    return status;
}

/* Sentences that do not come round again, as repeats would flatter a drafter that copies from the prompt. */
static bool append_filler(buffer *to, uint32_t words)
{
    enum { SLOTS = 8, CHOICES = 8 };
    static const char *const slots[SLOTS][CHOICES] = {
        {"The", "One", "Another", "That", "Our", "Their", "Her", "His"},
        {"old", "young", "tired", "careful", "quiet", "busy", "kind", "tall"},
        {"baker", "sailor", "teacher", "farmer", "doctor", "painter", "driver", "friend"},
        {"carried", "found", "sold", "left", "counted", "washed", "bought", "lost"},
        {"two", "three", "five", "seven", "some", "many", "several", "twelve"},
        {"baskets", "letters", "apples", "boxes", "coats", "maps", "lamps", "stones"},
        {"before", "after", "at", "around", "near", "by", "toward", "past"},
        {"dawn.", "noon.", "dusk.", "midnight.", "lunch.", "dinner.", "sunrise.", "sunset."},
    };
    uint32_t state = 1;
    for (uint32_t i = 0; i < words; i++) {
        state = state * 1664525U + 1013904223U;
        const char *word = slots[i % SLOTS][state >> 29], *gap = i + 1 < words ? " " : "\n\n";
        if (!buffer_append(to, word, strlen(word)) || !buffer_append(to, gap, strlen(gap))) return false;
    }
    return true;
}

static sprig_status build_one(const buffer *question, uint32_t words, uint32_t tag, buffer *to, sprig_error *err)
{
    char start[16];
    int length = tag ? snprintf(start, sizeof start, "%06u. ", tag % 1000000) : 0;
    if (buffer_append(to, start, (size_t)length) && append_filler(to, words) &&
        buffer_append(to, question->data, question->length))
        return SPRIG_OK;
    return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory for a prompt");
}

sprig_status prompts_build(const comparison *c, const depth_row *row, uint32_t tag, batch *out, sprig_error *err)
{
    *out = (batch){.count = c->questions.count, .new_tokens = c->questions.new_tokens, .shares_start = row->depth > 0};
    sprig_status status = SPRIG_OK;
    for (uint32_t i = 0; status == SPRIG_OK && i < out->count; i++)
        status = build_one(&c->questions.texts[i], row->filler_words, tag, &out->texts[i], err);
    return status;
}

void batch_free(batch *b)
{
    for (uint32_t i = 0; i < b->count; i++)
        buffer_free(&b->texts[i]);
}

/* By the local sides' tokenizers if there are any, since a server counts only by reading. */
static sprig_status measure(comparison *c, uint32_t question, uint32_t words, uint32_t *longest, sprig_error *err)
{
    buffer text = {0};
    sprig_status status = build_one(&c->questions.texts[question], words, has_server(c) ? 987654 : 0, &text, err);
    *longest = 0;
    for (uint32_t i = 0; status == SPRIG_OK && i < SIDES; i++) {
        uint32_t count = 0;
        if (c->sides[i].remote && !c->sides[!i].remote) continue;
        status = side_count_tokens(&c->sides[i], buffer_view(&text), &count, err);
        if (count > *longest) *longest = count;
    }
    buffer_free(&text);
    return status;
}

sprig_status prompts_fit(comparison *c, depth_row *row, sprig_error *err)
{
    enum { MOST_TRIES = 16, FIRST_WORDS = 16, CLOSE_ENOUGH = 8 };
    if (!row->depth) return SPRIG_OK;
    uint32_t question = 0, bare = 0, count = 0;
    for (uint32_t i = 0; i < c->questions.count; i++) {
        sprig_status status = measure(c, i, 0, &count, err);
        if (status != SPRIG_OK) return status;
        if (count <= bare) continue;
        bare = count;
        question = i;
    }
    if (bare + c->questions.new_tokens > row->depth)
        return usage_error(c->args, err, "--depth %u is too little: prompt %u has %u tokens, and its reply %u",
                           row->depth, question + 1, bare, c->questions.new_tokens);

    /* Steps up by the tokens a word seen so far, never far at once: too long a guess could overflow a server. */
    uint32_t room = row->depth - c->questions.new_tokens, words = FIRST_WORDS, fitting = bare;
    for (int i = 0; i < MOST_TRIES && fitting + CLOSE_ENOUGH < room && words > row->filler_words; i++) {
        sprig_status status = measure(c, question, words, &count, err);
        if (status != SPRIG_OK) return status;
        if (count <= room) {
            row->filler_words = words;
            fitting = count;
        }
        double each = fmax(((double)count - bare) / words, 0.5);
        words = (uint32_t)fmax(0, fmin(words + floor(((double)room - count) / each), 8.0 * words));
    }
    return SPRIG_OK;
}
