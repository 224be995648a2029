/* Scoring every token would cost more than the head itself, so drafts come from a shortlist: the added tokens, the
 * lowest ids, which BPE gives to the most frequent tokens, and whatever conversations have used. */
#include "mtp.h"

#include <stdlib.h>

enum { FEWEST = 4096, MOST = 32768 };

uint32_t shortlist_size(const sprig_drafting *self, int64_t wanted)
{
    if (wanted < 0) {
        wanted = self->shape.vocabulary / 8;
        wanted = wanted < FEWEST ? FEWEST : wanted > MOST ? MOST : wanted;
    }
    return wanted < token_count(self) && !own_table(self, "mtp.output") ? (uint32_t)wanted : 0;
}

static void put(shortlist *list, uint32_t place, int32_t token)
{
    list->ids[place] = token;
    list->is_listed[token] = true;
}

sprig_status shortlist_start(sprig_drafting *self, sprig_error *err)
{
    shortlist *list = &self->list;
    const sprig_vocabulary *v = self->target->vocabulary;
    if (!list->count) return SPRIG_OK;
    list->ids = calloc(list->count, sizeof *list->ids);
    list->is_listed = calloc(self->shape.vocabulary, sizeof *list->is_listed);
    if (!list->ids || !list->is_listed) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");

    uint32_t place = 0;
    for (uint32_t id = 0; v && id < v->count && place < list->count / 4; id++)
        if (v->kinds[id] == SPRIG_TOKEN_CONTROL || v->kinds[id] == SPRIG_TOKEN_ADDED) put(list, place++, (int32_t)id);
    for (int32_t id = 0; place < list->count; id++)
        if (!list->is_listed[id]) put(list, place++, id);
    list->next = list->ring_start = list->count - (list->count + 3) / 4;
    return self->target->new_shortlist(self->target, list->ids, list->count, self->requantise_shortlist, &list->rows,
                                       err);
}

sprig_status shortlist_note(sprig_drafting *self, const int32_t *tokens, uint32_t count, sprig_error *err)
{
    shortlist *list = &self->list;
    uint32_t changed_from = list->next;
    for (uint32_t i = 0; list->rows && i <= count; i++) {
        if (i < count && !list->is_listed[tokens[i]]) {
            list->is_listed[list->ids[list->next]] = false;
            put(list, list->next++, tokens[i]);
        }
        if (list->next == changed_from || (i < count && list->next < list->count)) continue;
        sprig_status status = self->target->edit_shortlist(list->rows, changed_from, list->ids + changed_from,
                                                           list->next - changed_from, err);
        if (status != SPRIG_OK) return status;
        changed_from = list->next = list->next < list->count ? list->next : list->ring_start;
    }
    return SPRIG_OK;
}
