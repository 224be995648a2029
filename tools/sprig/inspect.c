#include "../common/console.h"
#include "../common/shown.h"
#include "commands.h"
#include "session.h"

static const flag inspect_flags[] = {{"--tensors", .help = "List every tensor too"}, {0}};

static short_text encoding_name(sprig_encoding e)
{
    static const char *const types[] = {"f32", "f16", "bf16", "int2", "int4", "int8"};
    short_text name;
    if (sprig_is_float(e))
        (void)snprintf(name.text, sizeof name.text, "%s", types[e.type]);
    else
        (void)snprintf(name.text, sizeof name.text, "%s, %s scale%s per %u", types[e.type], types[e.scale_type],
                       e.has_offset ? " and offset" : "", e.group);
    return name;
}

static json_int_t whole(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *word(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void add(json_t *object, const char *key, uint64_t amount)
{
    json_object_set_new(object, key, json_integer(whole(object, key) + (json_int_t)amount));
}

static uint32_t shape_delta_layers(const sprig_shape *shape)
{
    uint32_t count = 0;
    for (uint32_t i = 0; shape->layer_kinds && i < shape->layers; i++)
        count += shape->layer_kinds[i] == SPRIG_LAYER_DELTA;
    return count;
}

static json_t *describe_shape(const sprig_shape *shape)
{
    if (!shape) return json_null();
    json_t *out = json_object();
#define DIMENSION(field) add(out, #field, shape->field)
    DIMENSION(layers);
    DIMENSION(width);
    DIMENSION(ffn_width);
    DIMENSION(vocabulary);
    DIMENSION(context);
    DIMENSION(heads);
    DIMENSION(kv_heads);
    DIMENSION(head_width);
    DIMENSION(rotary_width);
    DIMENSION(window);
    DIMENSION(delta_key_heads);
    DIMENSION(delta_value_heads);
    DIMENSION(delta_head_width);
    DIMENSION(conv_taps);
#undef DIMENSION
    add(out, "delta_layers", shape_delta_layers(shape));
    json_object_set_new(out, "rope_base", json_figure(shape->rope_base));
    json_object_set_new(out, "yarn_factor", json_figure(shape->yarn_factor));
    return out;
}

static json_t *describe_rotation(const sprig_rotation *rotation)
{
    if (!rotation) return json_null();
    return json_pack("{sI sI ss so}", "version", (json_int_t)rotation->version, "block", (json_int_t)rotation->block,
                     "signs", rotation->count ? "explicit" : "identity", "sign_widths",
                     json_ids((const int32_t *)rotation->widths, rotation->count));
}

static json_t *describe_storage(const sprig_tensor *t)
{
    return json_pack("{so ss}", "stored_type", json_label(t->stored_type), "encoding", encoding_name(t->encoding).text);
}

static void add_sizes(json_t *to, const sprig_tensor *t)
{
    add(to, "weights", (uint64_t)t->rows * t->columns);
    add(to, "stored_bytes", t->stored_bytes);
    add(to, "bytes", sprig_tensor_bytes(t));
}

/* One entry for each pair of stored type and encoding. */
static json_t *describe_encodings(const sprig_file_info *info)
{
    json_t *groups = json_array();
    for (uint32_t i = 0; i < info->tensor_count; i++) {
        json_t *storage = describe_storage(info->tensors[i]), *group = NULL;
        for (size_t g = 0; (group = json_array_get(groups, g)); g++)
            if (strcmp(word(group, "stored_type"), word(storage, "stored_type")) == 0 &&
                strcmp(word(group, "encoding"), word(storage, "encoding")) == 0)
                break;
        if (!group) json_array_append(groups, group = storage);
        add(group, "tensors", 1);
        add_sizes(group, info->tensors[i]);
        json_decref(storage);
    }
    return groups;
}

static json_t *describe_tensors(const sprig_file_info *info)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < info->tensor_count; i++) {
        const sprig_tensor *t = info->tensors[i];
        json_t *entry = describe_storage(t);
        json_object_set_new(entry, "name", json_label(t->name));
        json_object_set_new(entry, "rotated", json_boolean(t->rotated));
        add(entry, "rows", t->rows);
        add(entry, "columns", t->columns);
        add_sizes(entry, t);
        json_array_append_new(list, entry);
    }
    return list;
}

/* A sequence's share is the backend's own figure, so it is left out where none starts. */
static json_t *describe_memory(const session *s)
{
    const sprig_file_info *info = sprig_model_info(s->model);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < info->tensor_count; i++)
        bytes += sprig_tensor_bytes(info->tensors[i]);
    json_t *out = json_pack("{sI sb}", "weight_bytes", (json_int_t)bytes, "larger_than_file", bytes > info->file_bytes);
    sprig_sequence_memory sequence = {.size = sizeof sequence};
    sprig_error why;
    if (sprig_model_memory(s->runtime, s->model, &sequence, &why) != SPRIG_OK) {
        fprintf(stderr, "warning: a sequence's memory is not known: %s\n", why.message);
        return out;
    }
    json_object_set_new(out, "backend", json_label(sequence.backend));
    add(out, "cache_bytes_per_token", sequence.token_bytes);
    add(out, "state_bytes", sequence.state_bytes);
    return out;
}

static json_t *describe_model(const session *s, bool with_tensors)
{
    const sprig_file_info *info = sprig_model_info(s->model);
    bool tied = info->model != NULL;
    for (uint32_t i = 0; i < info->tensor_count; i++)
        if (strcmp(info->tensors[i]->name, "output") == 0) tied = false;
    // clang-format off
    json_t *out = json_pack("{so so so so sI so sb so so so so}",
        "path", json_label(s->path),
        "name", json_label(info->name),
        "format", json_label(sprig_model_format(s->model)),
        "architecture", json_label(info->architecture),
        "file_bytes", (json_int_t)info->file_bytes,
        "dimensions", describe_shape(info->model),
        "tied", tied,
        "head", describe_shape(info->head),
        "rotation", describe_rotation(info->rotation),
        "encodings", describe_encodings(info),
        "memory", describe_memory(s));
    // clang-format on
    if (with_tensors) json_object_set_new(out, "tensors", describe_tensors(info));
    return out;
}

static short_text size_of(const json_t *object, const char *key)
{
    return format_bytes((uint64_t)whole(object, key));
}

static void print_attention(const char *label, const sprig_shape *shape)
{
    printf("%-13s %u query and %u KV heads of %u, with %u values rotary at base %.0f", label, shape->heads,
           shape->kv_heads, shape->head_width, shape->rotary_width, shape->rope_base);
    if (shape->yarn_factor) printf(", YaRN %g times %u", shape->yarn_factor, shape->yarn_context);
    if (shape->window) printf(", window %u", shape->window);
    putchar('\n');
}

static void print_shape(const sprig_shape *shape, bool tied)
{
    uint32_t delta_layers = shape_delta_layers(shape);
    printf("layers        %u: %u attention, %u delta net\n", shape->layers, shape->layers - delta_layers, delta_layers);
    printf("widths        %u, and %u in the FFN\n", shape->width, shape->ffn_width);
    printf("vocabulary    %u, with %s output head\n", shape->vocabulary, tied ? "a tied" : "a separate");
    printf("context       %u\n", shape->context);
    print_attention("attention", shape);
    if (delta_layers)
        printf("delta net     %u key and %u value heads of %u\n", shape->delta_key_heads, shape->delta_value_heads,
               shape->delta_head_width);
}

static void print_storage(const json_t *entry)
{
    printf("%-8s %9s -> %9s as %s\n", printable(word(entry, "stored_type")).text, size_of(entry, "stored_bytes").text,
           size_of(entry, "bytes").text, word(entry, "encoding"));
}

static void print_model(const sprig_file_info *info, const json_t *model)
{
    printf("name          %s\n", printable(info->name).text);
    printf("format        %s, %s\n", word(model, "format"), size_of(model, "file_bytes").text);
    printf("architecture  %s\n", printable(info->architecture).text);
    if (info->model) print_shape(info->model, json_is_true(json_object_get(model, "tied")));
    if (info->head) print_attention("MTP head", info->head);
    printf("rotation      %s", info->rotation ? "Hadamard" : "none\n");
    if (info->rotation && info->rotation->version) printf(" version %u", info->rotation->version);
    if (info->rotation)
        printf(", blocks of %u, %s signs\n", info->rotation->block, word(json_object_get(model, "rotation"), "signs"));

    const json_t *entry = NULL, *memory = json_object_get(model, "memory");
    for (size_t i = 0; (entry = json_array_get(json_object_get(model, "encodings"), i)); i++) {
        printf("%-13s %4lld x ", i ? "" : "tensors", whole(entry, "tensors"));
        print_storage(entry);
    }
    printf("memory        %s of weights", size_of(memory, "weight_bytes").text);
    if (json_object_get(memory, "backend"))
        printf("; on %s, %s of state a sequence and %s of cache a token", word(memory, "backend"),
               size_of(memory, "state_bytes").text, size_of(memory, "cache_bytes_per_token").text);
    putchar('\n');
    if (json_is_true(json_object_get(memory, "larger_than_file")))
        printf("              conversion takes %s more memory than the file\n",
               format_bytes((uint64_t)whole(memory, "weight_bytes") - info->file_bytes).text);
    for (size_t i = 0; (entry = json_array_get(json_object_get(model, "tensors"), i)); i++) {
        printf("%-28s %6lld x %-6lld %-8s", printable(word(entry, "name")).text, whole(entry, "rows"),
               whole(entry, "columns"), json_is_true(json_object_get(entry, "rotated")) ? "rotated" : "");
        print_storage(entry);
    }
}

static sprig_status inspect_main(arguments *args, sprig_error *err)
{
    session s = {0};
    sprig_status status = session_open(&s, args, err);
    if (status == SPRIG_OK) {
        json_t *model = describe_model(&s, arguments_find(args, "--tensors") != NULL);
        if (!model || arguments_find(args, "--json")) {
            status = console_json(model, err);
        } else {
            print_model(sprig_model_info(s.model), model);
            json_decref(model);
        }
    }
    session_close(&s);
    return status;
}

const command inspect_command = {
    "inspect",
    "FILE",
    "Describe a model or a draft head",
    "Shows its dimensions, encodings and rotation, and the memory that it needs, without reading the weights.",
    {inspect_flags, json_flags, config_flags},
    inspect_main,
};
