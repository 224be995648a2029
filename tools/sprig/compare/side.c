#include "side.h"

#include "local.h"
#include "remote.h"

#include <strings.h>

sprig_status side_open(side *s, arguments *args, uint32_t index, sprig_error *err)
{
    bool is_url = strncasecmp(s->spec, "http://", 7) == 0 || strncasecmp(s->spec, "https://", 8) == 0;
    return is_url ? remote_open(s, args, index, err) : local_open(s, args, false, err);
}

void side_close(side *s)
{
    remote_close(s->remote);
    s->remote = NULL;
    for (uint32_t i = 0; i < MOST_PROMPTS; i++)
        sprig_tokens_free(&s->prompts[i]);
    session_close(&s->session);
}

sprig_status side_blame(const side *s, sprig_status status, sprig_error *err)
{
    return status == SPRIG_OK ? status : sprig_fail(err, status, "%s (%s): %s", s->name, s->spec, err->message);
}

sprig_status side_count_tokens(side *s, sprig_string text, uint32_t *count, sprig_error *err)
{
    sprig_tokens tokens = {0};
    sprig_status status =
        s->remote ? remote_count_tokens(s, text, &tokens.count, err) : local_tokenize(s, text, &tokens, err);
    *count = tokens.count;
    sprig_tokens_free(&tokens);
    return side_blame(s, status, err);
}

sprig_status side_load(side *s, const batch *b, sprig_error *err)
{
    return s->remote ? SPRIG_OK : side_blame(s, local_load(s, b, err), err);
}

void side_unload(side *s)
{
    sprig_engine_close(s->session.engine);
    s->session.engine = NULL;
}

sprig_status side_warm_up(side *s, const batch *b, sprig_error *err)
{
    return side_blame(s, s->remote ? remote_warm_up(s, err) : local_warm_up(s, b, err), err);
}

sprig_status side_time(side *s, const batch *b, uint32_t index, timing *out, int32_t *tokens, sprig_error *err)
{
    *out = (timing){0};
    return side_blame(s, s->remote ? remote_time(s, b, index, out, err) : local_time(s, b, index, out, tokens, err),
                      err);
}

sprig_status side_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err)
{
    return side_blame(s, (s->remote ? remote_transcribe : local_transcribe)(s, b, index, out, err), err);
}
