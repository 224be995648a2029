#include "input.h"

#include <errno.h>
#include <iconv.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

const flag prompt_flags[] = {
    {"--prompt", "-p", "TEXT", .help = "The text; standard input is read if there is none"},
    {"--prompt-file", NULL, "FILE", .help = "Read the text from a file, in UTF-8 or UTF-16"},
    {0},
};

static sprig_status append(const char *name, buffer *to, const char *data, size_t length, sprig_error *err)
{
    if (buffer_append(to, data, length)) return SPRIG_OK;
    return sprig_fail(err, SPRIG_NO_MEMORY, "%s: too long; the limit is %d MiB", name, BUFFER_LIMIT >> 20);
}

/* The encoding's name if the text is UTF-16, or NULL. */
static const char *wide_encoding(sprig_string text)
{
    if (text.length < 2) return NULL;
    if (memcmp(text.data, "\xff\xfe", 2) == 0) return "UTF-16LE";
    if (memcmp(text.data, "\xfe\xff", 2) == 0) return "UTF-16BE";
    /* Latin text without a mark would pass as UTF-8, but nearly every other byte of it is zero. */
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < text.length; i++)
        zeros[i % 2] += text.data[i] == 0;
    if (text.length < 4 || text.length % 2) return NULL;
    if (zeros[1] > text.length / 4 && zeros[0] <= zeros[1] / 8) return "UTF-16LE";
    return zeros[0] > text.length / 4 && zeros[1] <= zeros[0] / 8 ? "UTF-16BE" : NULL;
}

static sprig_status convert(input *in, const char *encoding, sprig_error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: this system cannot read %s", in->name, encoding);
    buffer converted = {0};
    char *from = in->text.data;
    size_t left = in->text.length;
    sprig_status status = SPRIG_OK;
    while (status == SPRIG_OK && left) {
        char block[4096], *to = block;
        size_t room = sizeof block;
        if (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG)
            status =
                sprig_fail(err, SPRIG_BAD_FILE, "%s: not valid UTF-16 at byte %zu", in->name, in->text.length - left);
        else
            status = append(in->name, &converted, block, sizeof block - room, err);
    }
    iconv_close(converter);
    buffer_free(&in->text);
    in->text = converted;
    return status;
}

sprig_status input_check_utf8(const input *in, sprig_error *err)
{
    json_t *checked = json_stringn(buffer_view(&in->text).data, in->text.length);
    if (!checked) return sprig_fail(err, SPRIG_BAD_FILE, "%s: not UTF-8 text", in->name);
    json_decref(checked);
    return SPRIG_OK;
}

static sprig_status decode(input *in, sprig_error *err)
{
    const char *encoding = wide_encoding(buffer_view(&in->text));
    sprig_status status = encoding ? convert(in, encoding, err) : SPRIG_OK;
    if (status != SPRIG_OK) return status;
    if (in->text.length >= 3 && memcmp(in->text.data, "\xef\xbb\xbf", 3) == 0) {
        in->text.length -= 3;
        memmove(in->text.data, in->text.data + 3, in->text.length + 1);
    }
    return input_check_utf8(in, err);
}

sprig_status input_read_file(input *in, const char *path, sprig_error *err)
{
    bool piped = strcmp(path, "-") == 0;
    *in = (input){.name = piped ? "standard input" : path};
    FILE *file = piped ? stdin : fopen(path, "rbe");
    if (!file) return sprig_fail(err, SPRIG_IO, "%s: %s", path, strerror(errno));
    sprig_status status = SPRIG_OK;
    while (status == SPRIG_OK && !feof(file)) {
        char block[1 << 16];
        size_t length = fread(block, 1, sizeof block, file);
        status = ferror(file) ? sprig_fail(err, SPRIG_IO, "%s: %s", in->name, strerror(errno))
                              : append(in->name, &in->text, block, length, err);
    }
    if (!piped) (void)fclose(file);
    return status == SPRIG_OK ? decode(in, err) : status;
}

sprig_status input_read(input *in, arguments *args, const char *file_flag, sprig_error *err)
{
    *in = (input){.name = "the prompt"};
    sprig_status status = arguments_exclude(args, "--prompt", (const char *[]){"--prompt-file", file_flag, NULL}, err);
    if (status == SPRIG_OK) status = arguments_exclude(args, "--prompt-file", (const char *[]){file_flag, NULL}, err);
    if (status != SPRIG_OK) return status;

    const char *text = arguments_text(args, "--prompt"), *path = arguments_text(args, "--prompt-file");
    if (text) {
        status = append(in->name, &in->text, text, strlen(text), err);
        return status == SPRIG_OK ? decode(in, err) : status;
    }
    if (!path && file_flag) path = arguments_text(args, file_flag);
    if (!path && isatty(STDIN_FILENO))
        return usage_error(args, err, "%s needs text: give -p TEXT or --prompt-file FILE, or pipe it in",
                           args->command->name);
    return input_read_file(in, path ? path : "-", err);
}
