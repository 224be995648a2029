/* A whole model's forward pass. */
#ifndef SPRIG_CORE_FORWARD_H
#define SPRIG_CORE_FORWARD_H

#include "model/graph.h"

/* The hidden state after the final norm. If `streams` is not NULL, streams[i] is the stream after layer i.
 * With `outputs_only`, the other rows stop at the last mixer, since no later row needs more of them. */
sprig_value_id forward_hidden(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens,
                              sprig_value_id *streams, bool outputs_only);
sprig_value_id forward_embed(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens);
sprig_value_id forward_logits(sprig_graph *g, const sprig_file_info *file, sprig_value_id hidden);
/* The output head, which is the embedding in a tied model. */
const sprig_tensor *forward_head(const sprig_file_info *file);
/* The cache that the layers need, with no pages or slots yet. */
sprig_cache_shape forward_cache_shape(const sprig_shape *shape, sprig_kv_type kv_type);

#endif
