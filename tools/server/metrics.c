#include "scheduler.h"

static double ratio(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

void metrics_write(failure *f, buffer *to, const totals *now)
{
    const struct {
        const char *name;
        double value;
        const char *help;
    } metrics[] = {
        {"healthy", (double)now->healthy, "1 while the server takes requests"},
        {"requests_running", (double)now->running, "Requests that share the current pass"},
        {"requests_waiting", (double)now->waiting, "Requests in the queue"},
        {"requests_completed_total", (double)now->completed, "Requests that got their whole reply"},
        {"requests_failed_total", (double)now->failed, "Requests that failed after they were queued"},
        {"requests_cancelled_total", (double)now->cancelled, "Requests whose client went away"},
        {"requests_rejected_total", (double)now->rejected, "Requests that found the queue full"},
        {"prompt_tokens_total", (double)now->prompt_tokens, "Tokens of prompts, cached or not"},
        {"prompt_cached_tokens_total", (double)now->cached_tokens, "Tokens of prompts that were not read again"},
        {"prompt_cache_hits_total", (double)now->cache_hits, "Prompts that resumed from a saved state"},
        {"prompt_cache_misses_total", (double)now->cache_misses, "Prompts that were read from their start"},
        {"prompt_cache_hit_ratio", ratio(now->cached_tokens, now->prompt_tokens), "The cached share of prompt tokens"},
        {"generated_tokens_total", (double)now->generated, "Tokens of replies"},
        {"draft_tokens_total", (double)now->drafted, "Drafts that the model checked"},
        {"draft_accepted_tokens_total", (double)now->accepted, "Drafts that were kept"},
        {"draft_acceptance_ratio", ratio(now->accepted, now->drafted), "The share of checked drafts that were kept"},
        {"passes_total", (double)now->passes, "Passes of the model"},
        {"busy_seconds_total", (double)now->busy_microseconds / 1e6, "Time spent in passes"},
    };
    for (size_t i = 0; i < COUNT(metrics); i++) {
        const char *name = metrics[i].name;
        char lines[512];
        (void)snprintf(lines, sizeof lines, "# HELP sprig_%s %s.\n# TYPE sprig_%s %s\nsprig_%s %.15g\n", name,
                       metrics[i].help, name, strstr(name, "_total") ? "counter" : "gauge", name, metrics[i].value);
        append(f, to, literal(lines));
    }
}
