/* Model files of any format: opens one, reads every weight and the tokenizer, and runs it.
 *
 * The input spells a folder, so that it stays small and a length survives a change to the text that it measures. Each
 * part starts with a letter:
 *   F name\n bytes   starts a file; the first is the one to open
 *   L n bytes        the length of the bytes less n, as 64 bits, and then the bytes
 *   P bytes          zeros up to the next page, and then the bytes
 *   Z count          that many zeros
 */
#include "fuzz.h"

#include <fcntl.h>
#include <unistd.h>

enum { MOST_FILES = 8, PATH_BYTES = 320, PAGE = 4096, MOST_ZEROS = 1 << 18, MOST_WEIGHTS = 1 << 18 };

typedef struct folder {
    char paths[MOST_FILES][PATH_BYTES];
    int count, descriptor;
    off_t size;
} folder;

/* Stands in for zlib's, so that a changed member gets past its checksum. The seeds state 0. */
SPRIG_API unsigned long crc32(unsigned long crc, const unsigned char *bytes, unsigned length)
{
    (void)bytes, (void)length;
    return crc;
}

static void add_bytes(folder *f, const void *bytes, size_t length)
{
    EXPECT(pwrite(f->descriptor, bytes, length, f->size) == (ssize_t)length);
    f->size += (off_t)length;
}

static void end_file(folder *f)
{
    EXPECT(f->descriptor < 0 || (ftruncate(f->descriptor, f->size) == 0 && close(f->descriptor) == 0));
    f->descriptor = -1;
    f->size = 0;
}

static void start_file(folder *f, sprig_string name)
{
    end_file(f);
    if (f->count == MOST_FILES || name.length > 48 || memchr(name.data, '/', name.length)) return;
    char *path = f->paths[f->count], own[49] = {0};
    (void)snprintf(path, PATH_BYTES, "%s/%s", tiny.folder, (char *)memcpy(own, name.data, name.length));
    f->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    f->count += f->descriptor >= 0;
}

static void add_part(folder *f, char letter, sprig_string bytes)
{
    if (letter == 'F') start_file(f, next_line(&bytes));
    if (f->descriptor < 0 || !bytes.length) return;
    if (letter == 'Z') {
        char digits[8] = {0};
        f->size +=
            (off_t)(strtoul(memcpy(digits, bytes.data, bytes.length < 7 ? bytes.length : 7), NULL, 10) % MOST_ZEROS);
        return;
    }
    if (letter == 'L') {
        uint64_t length = --bytes.length - (uint8_t)*bytes.data++;
        add_bytes(f, &length, sizeof length);
    }
    if (letter == 'P') f->size += -f->size & (PAGE - 1);
    add_bytes(f, bytes.data, bytes.length);
}

/* In two uneven slices, each into planes with no spare byte. */
static bool read_weights(const sprig_tensor *t)
{
    bool read = true;
    for (uint32_t first = 0, count = (t->rows + 2) / 3; first < t->rows && read;
         first += count, count = t->rows - first) {
        size_t scales = count * sprig_scale_bytes(t->encoding, t->columns);
        sprig_rows rows = {malloc(count * sprig_code_bytes(t->encoding, t->columns)), scales ? malloc(scales) : NULL,
                           scales && t->encoding.has_offset ? malloc(scales) : NULL};
        read = worked(t->read(t, first, count, &rows, &error));
        free(rows.codes);
        free(rows.scales);
        free(rows.offsets);
    }
    return read;
}

static void read_text(sprig_model *model)
{
    const sprig_vocabulary *vocabulary = NULL;
    sprig_tokenizer *tokenizer = NULL;
    sprig_tokens tokens = {0};
    if (worked(sprig_model_vocabulary(model, &vocabulary, &error)) &&
        worked(sprig_tokenizer_open(vocabulary, &tokenizer, &error)) &&
        worked(sprig_tokenize(tokenizer, (sprig_string){"ab 12<e>", 8}, SPRIG_READ_MARKERS | SPRIG_ADD_BOS, &tokens,
                              &error)))
        for (uint32_t i = 0; i < tokens.count; i++)
            EXPECT((uint32_t)tokens.ids[i] < vocabulary->count);
    sprig_tokens_free(&tokens);
    sprig_tokenizer_close(tokenizer);
}

/* Running costs far more than parsing, and most changes leave the shapes as they were. */
static bool has_new_shapes(const sprig_file_info *info)
{
    static bool seen[1 << 16];
    const sprig_shape *s = info->model;
    uint64_t hash = s->context * 31ULL + s->rotary_width + (info->rotation ? info->rotation->block : 0);
    for (uint32_t i = 0; i < info->tensor_count; i++) {
        const sprig_tensor *t = info->tensors[i];
        hash +=
            (uint64_t)t->rows << 32 | t->columns << 12 | t->encoding.group << 4 | t->encoding.type << 1 | t->rotated;
        (void)next_random(&hash);
    }
    bool *known = &seen[next_random(&hash) % sizeof seen], is_new = !*known;
    *known = true;
    return is_new;
}

static void generate(sprig_model *model)
{
    static const int32_t prompt[] = {0, 0, 0};
    sprig_request request = {
        .size = sizeof request, .prompt = prompt, .prompt_count = 3, .max_tokens = 4, .ignore_stops = true};
    sprig_engine *engine = NULL;
    sprig_job *job = NULL;
    if (worked(sprig_engine_open(tiny.runtime, model, NULL, &engine, &error)) &&
        worked(sprig_job_start(engine, &request, &job, &error)))
        (void)worked(sprig_job_finish(job, &error));
    sprig_job_close(job);
    sprig_engine_close(engine);
}

static void use(sprig_model *model)
{
    const sprig_file_info *info = sprig_model_info(model);
    uint64_t weights = 0;
    bool read = true;
    for (uint32_t i = 0; i < info->tensor_count && read; i++) {
        weights += (uint64_t)info->tensors[i]->rows * info->tensors[i]->columns;
        read = weights <= MOST_WEIGHTS && read_weights(info->tensors[i]);
    }
    accepted_inputs += read;
    read_text(model);
    if (read && info->model && has_new_shapes(info)) generate(model);
}

void fuzz_model(sprig_string input)
{
    folder f = {.descriptor = -1};
    while (input.length) {
        sprig_string part = next_part(&input);
        if (part.length) add_part(&f, part.data[0], (sprig_string){part.data + 1, part.length - 1});
    }
    end_file(&f);
    sprig_model *model = NULL;
    if (f.count && worked(sprig_model_open(tiny.runtime, f.paths[0], &model, &error))) use(model);
    sprig_model_close(model);
    while (f.count)
        EXPECT(unlink(f.paths[--f.count]) == 0);
}
