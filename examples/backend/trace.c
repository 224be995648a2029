/* A backend that logs each pass, and leaves the work to the backend in the library INNER. */
#include <dlfcn.h>
#include <sprig/backend.h>

static const sprig_backend *inner;
static const sprig_host *lender;

static sprig_status trace_open(const sprig_host *host, const sprig_options *options, sprig_device **out,
                               sprig_error *err)
{
    lender = host; /* A backend with a device of its own keeps this there. */
    return inner->open(host, options, out, err);
}

static sprig_status trace_compile(sprig_device *device, const sprig_program *program, sprig_executable **out,
                                  sprig_error *err)
{
    uint32_t products = 0;
    for (uint32_t i = 0; i < program->op_count; i++) {
        const sprig_op *op = SPRIG_AT(program->ops, i);
        if (op->kind == SPRIG_OP_MATMUL) products += op->matmul.count;
    }
    lender->log(lender, SPRIG_LOG_DEBUG, "a program of %u ops, with %u matrices", program->op_count, products);
    return inner->compile(device, program, out, err);
}

static void trace_run(sprig_device *device, sprig_executable *executable, const sprig_segment *segments, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const sprig_segment *s = SPRIG_AT(segments, i);
        lender->log(lender, SPRIG_LOG_DEBUG, "slot %u keeps %u rows, then reads %u from position %u, %u tentatively",
                    s->slot, s->keep, s->rows, s->position, s->tentative);
    }
    inner->run(device, executable, segments, count);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static sprig_backend backend;
    static sprig_plugin plugin = {.size = sizeof plugin,
                                  .abi = SPRIG_ABI,
                                  .kind = SPRIG_BACKEND,
                                  .name = "trace",
                                  .description = "Logs the passes of another backend",
                                  .table = &backend};
    if (inner) return &plugin;
    void *library = dlopen(INNER, RTLD_NOW);
    const sprig_plugin *(*entry)(void) = NULL;
    if (library) *(void **)&entry = dlsym(library, "sprig_plugin_entry");
    if (!entry) return NULL;
    plugin.options = entry()->options;
    inner = entry()->table;

    /* The other's table may be older or newer than ours. */
    memcpy(&backend, inner, inner->size < sizeof backend ? inner->size : sizeof backend);
    backend.size = sizeof backend;
    backend.open = trace_open;
    backend.compile = trace_compile;
    backend.run = trace_run;
    return &plugin;
}
