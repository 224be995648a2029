/* Where each sampling setting comes from when a request does not give it. */
#include "decode/engine.h"
#include "model/architecture.h"

#include <float.h>
#include <math.h>
#include <sys/random.h>
#include <time.h>

static void take_advice(float *setting, float advice)
{
    if (advice >= 0) *setting = advice;
}

static void take_setting(float *setting, float configured)
{
    if (!isnan(configured)) *setting = configured;
}

static uint64_t fresh_seed(void)
{
    uint64_t seed = 0;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) != sizeof seed) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        seed = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    }
    return seed >> 11; /* JSON readers keep 53 bits, and a reported seed must repeat the reply. */
}

void sprig_sampling_defaults(const sprig_engine *engine, bool thinking, float temperature, sprig_sampling *sampling)
{
    const sprig_file_info *file = &engine->model->info;
    const sampling_settings *set = &runtime_config(engine->runtime)->sampling;
    const architecture *family = architecture_find(file->architecture);
    sprig_sampling s = {.temperature = 0.7F, .top_k = 40, .top_p = 0.9F, .repetition_penalty = 1};

    if (file->sampling) {
        take_advice(&s.temperature, file->sampling->temperature);
        take_advice(&s.top_p, file->sampling->top_p);
        take_advice(&s.min_p, file->sampling->min_p);
        take_advice(&s.repetition_penalty, file->sampling->repetition_penalty);
        if (file->sampling->top_k >= 0 && file->sampling->top_k < 1e9F) s.top_k = (uint32_t)file->sampling->top_k;
    }
    if (family->advise) family->advise(file, thinking, &s);
    take_setting(&s.temperature, set->temperature);
    take_advice(&s.temperature, temperature);
    if (s.temperature == 0) {
        s.presence_penalty = 0;
        s.repetition_penalty = 1;
    }
    if (!isnan(set->top_k)) s.top_k = (uint32_t)set->top_k;
    take_setting(&s.top_p, set->top_p);
    take_setting(&s.min_p, set->min_p);
    take_setting(&s.presence_penalty, set->presence_penalty);
    take_setting(&s.frequency_penalty, set->frequency_penalty);
    take_setting(&s.repetition_penalty, set->repetition_penalty);
    s.top_p = fmaxf(s.top_p, FLT_MIN); /* A nucleus of nothing keeps the best token, but 0 would turn the cut off. */
    s.seed = fresh_seed();
    write_sized(sampling, &s, sizeof s);
}
