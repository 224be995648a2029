/* The configured drafters, and what the core lends them. */
#ifndef SPRIG_CORE_DRAFTERS_H
#define SPRIG_CORE_DRAFTERS_H

#include "decode/pacer.h"
#include "decode/weigher.h"
#include "model/graph.h"

typedef struct drafter {
    sprig_target target; /* First, so that the lent calls find the rest. */
    sprig_engine *engine;
    const drafter_choice *choice;
    const char *name;
    sprig_drafter calls;
    sprig_drafting *self;
    bool is_on;
    sprig_drafter_needs needs;
    sprig_drafter_memory memory;
    sprig_cache_shape cache_shape; /* Its size is 0 if there is no cache. */
    sprig_cache *cache;
    pacer pacer;
    weigher weigher;
    bool gives_logits, must_be_paced; /* It has drafted through `extend`; it has also drafted around it. */
    bool is_weighed;                  /* This round's drafts go to the weigher. */
    double draft_seconds;             /* What each of those took to make. */
} drafter;

/* drafters.c. Opening loads the plugins and learns their needs; starting comes after the caches exist. */
sprig_status drafters_open(sprig_engine *e, sprig_error *err);
sprig_status drafters_start(sprig_engine *e, sprig_error *err);
void drafters_close(sprig_engine *e);
void drafters_restore(sprig_engine *e, uint32_t to, uint32_t from, uint32_t length);
void drafters_release(sprig_engine *e, uint32_t slot);
/* Says why, and goes on without it. */
void drafter_switch_off(drafter *d, const char *reason);

/* target.c */
void target_fill(drafter *d);

/* shortlist.c */
sprig_status shortlist_new(const sprig_target *target, const int32_t *ids, uint32_t count, bool requantise,
                           sprig_shortlist **out, sprig_error *err);
sprig_status shortlist_edit(sprig_shortlist *list, uint32_t first, const int32_t *ids, uint32_t count,
                            sprig_error *err);
sprig_value_id shortlist_best(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden);
sprig_value_id shortlist_pick(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden, uint32_t count,
                              sprig_value_id *logits);

#endif
