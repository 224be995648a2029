/* Prompt lookup: where the newest tokens have been seen before, guess that they go on as they did then. It needs no
 * weights, and pays when a reply quotes or edits its prompt. */
#include <sprig/drafter.h>

/* Shorter matches are mostly chance, and longer ones are no surer. */
enum { SHORTEST_MATCH = 3, LONGEST_MATCH = 12 };

/* How many tokens before `end` equal those at the end of the sequence. */
static uint32_t match_length(const sprig_proposal *p, uint32_t end)
{
    uint32_t length = 0;
    while (length < end && length < LONGEST_MATCH &&
           p->tokens[end - 1 - length] == p->tokens[p->token_count - 1 - length])
        length++;
    return length;
}

static void look_up(sprig_proposal *p)
{
    uint32_t longest = 0, from = 0;
    for (uint32_t end = p->token_count - 1; end > 0 && longest < LONGEST_MATCH; end--) {
        uint32_t length = match_length(p, end);
        if (length > longest) {
            longest = length;
            from = end;
        }
    }
    if (longest < SHORTEST_MATCH) return;
    /* A match that runs into the end of the sequence is a loop, so go round it again. */
    for (; p->count < p->most; p->count++)
        p->drafts[p->count] = p->tokens[from + p->count % (p->token_count - from)];
}

static sprig_status propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    (void)self, (void)err;
    for (uint32_t i = 0; i < count; i++)
        look_up(SPRIG_AT(proposals, i));
    return SPRIG_OK;
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_drafter drafter = {.size = sizeof drafter, .propose = propose};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_DRAFTER,
                                        .name = "lookup",
                                        .description = "Guesses that text which was seen before repeats",
                                        .table = &drafter};
    return &plugin;
}
