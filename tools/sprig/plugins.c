#include "../common/console.h"
#include "../common/shown.h"
#include "commands.h"
#include "session.h"

static const char *kind_name(uint32_t kind)
{
    switch (kind) {
    case SPRIG_FORMAT: return "format";
    case SPRIG_BACKEND: return "backend";
    case SPRIG_DRAFTER: return "drafter";
    default: return "unknown";
    }
}

static json_t *describe_plugins(sprig_runtime *runtime)
{
    json_t *list = json_array();
    const sprig_plugin_report *p = NULL;
    for (uint32_t i = 0; (p = sprig_runtime_plugin(runtime, i)); i++) {
        // clang-format off
        json_array_append_new(list, json_pack("{so ss si so so so sb so}",
            "name", json_label(p->name),
            "kind", kind_name(p->kind),
            "priority", p->priority,
            "path", json_label(p->library),
            "manifest", json_label(p->manifest),
            "description", json_label(p->description),
            "usable", !p->problem,
            "problem", json_label(p->problem)));
        // clang-format on
    }
    return json_pack("{so}", "plugins", list);
}

static void print_plugins(sprig_runtime *runtime)
{
    const sprig_plugin_report *p = NULL;
    for (uint32_t i = 0; (p = sprig_runtime_plugin(runtime, i)); i++) {
        printf("%-8s %-12s %s\n", kind_name(p->kind), printable(p->name).text, printable(p->description).text);
        printf("%22s%s\n", "", *p->library ? p->library : p->manifest);
        if (p->problem) printf("%22scannot run here: %s\n", "", p->problem);
    }
}

static sprig_status plugins_main(arguments *args, sprig_error *err)
{
    session s = {0};
    sprig_status status = session_configure(&s, args, err);
    if (status == SPRIG_OK) status = session_open_runtime(&s, err);
    if (status == SPRIG_OK && arguments_find(args, "--json"))
        status = console_json(describe_plugins(s.runtime), err);
    else if (status == SPRIG_OK)
        print_plugins(s.runtime);
    session_close(&s);
    return status;
}

const command plugins_command = {
    "plugins",
    NULL,
    "List the formats, backends and drafters",
    "Each is loaded, and each backend tries its device, to show why one cannot run here.",
    {json_flags, config_flags},
    plugins_main,
};
