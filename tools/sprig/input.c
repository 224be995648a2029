#include "input.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

const flag prompt_flags[] = {
    {"--prompt", "-p", "TEXT", .help = "The text; standard input is read if there is none"},
    {"--prompt-file", NULL, "FILE", .help = "Read the text from a file, in UTF-8 or UTF-16"},
    {0},
};

static sprig_status append(const char *name, buffer *to, const char *data, size_t length, sprig_error *err)
{
    if (buffer_append(to, data, length)) return SPRIG_OK;
    if (length <= BUFFER_LIMIT - to->length) return sprig_fail(err, SPRIG_NO_MEMORY, "%s: out of memory", name);
    return sprig_fail(err, SPRIG_NO_MEMORY, "%s: too long; the limit is %d MiB", name, BUFFER_LIMIT >> 20);
}

static uint32_t unit_at(sprig_string text, size_t at, size_t width, bool big_endian)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < width; i++)
        unit = unit << 8 | (uint8_t)text.data[at + (big_endian ? i : width - 1 - i)];
    return unit;
}

static bool looks_like_utf32(sprig_string text, bool big_endian)
{
    if (!text.length || text.length % 4) return false;
    uint32_t largest = 0;
    for (size_t at = 0; at < text.length; at += 4) {
        uint32_t code = unit_at(text, at, 4, big_endian);
        /* Planes 4 to 13 are empty, and are where UTF-16 with a tab or a line feed would land. */
        if (!code || (code >> 16 > 3 && code >> 16 != 14)) return false;
        if (code > largest) largest = code;
    }
    /* Four bytes could as well be two letters and their padding. */
    return text.length > 4 || largest <= 0xff;
}

/* Latin, Greek, Cyrillic, Hebrew and Arabic would pass as UTF-8, but nearly every other byte of them is 0 or 3 to 6. */
static bool looks_like_utf16(sprig_string text, bool big_endian)
{
    if (text.length < 4 || text.length % 2) return false;
    size_t counts[2] = {0, 0};
    for (size_t i = 0; i < text.length; i++)
        counts[i % 2] += text.data[i] == 0 || (text.data[i] >= 3 && text.data[i] <= 6);
    size_t high = counts[!big_endian], low = counts[big_endian];
    return high > text.length / 4 && low <= high / 4;
}

/* The encoding's name if the text is UTF-16 or UTF-32, or NULL. */
static const char *wide_encoding(sprig_string text)
{
    if (text.length < 2) return NULL;
    if (text.length >= 4 && memcmp(text.data, "\xff\xfe\0\0", 4) == 0) return "UTF-32LE";
    if (text.length >= 4 && memcmp(text.data, "\0\0\xfe\xff", 4) == 0) return "UTF-32BE";
    if (memcmp(text.data, "\xff\xfe", 2) == 0) return "UTF-16LE";
    if (memcmp(text.data, "\xfe\xff", 2) == 0) return "UTF-16BE";
    if (looks_like_utf32(text, false)) return "UTF-32LE";
    if (looks_like_utf32(text, true)) return "UTF-32BE";
    if (looks_like_utf16(text, false)) return "UTF-16LE";
    return looks_like_utf16(text, true) ? "UTF-16BE" : NULL;
}

/* By hand, since iconv needs modules that small systems leave out. */
static sprig_status convert(input *in, const char *encoding, sprig_error *err)
{
    size_t width = strstr(encoding, "32") ? 4 : 2;
    bool big_endian = strstr(encoding, "BE") != NULL;
    sprig_string text = buffer_view(&in->text);
    buffer converted = {0};
    sprig_status status = SPRIG_OK;
    for (size_t at = 0; status == SPRIG_OK && at < text.length; at += width) {
        uint32_t code = text.length - at < width ? UINT32_MAX : unit_at(text, at, width, big_endian);
        uint32_t low = width == 2 && text.length - at >= 4 ? unit_at(text, at + 2, 2, big_endian) : 0;
        if (code >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            at += 2;
        }
        uint8_t bytes[4];
        status =
            code <= INT32_MAX && utf8proc_codepoint_valid((int32_t)code)
                ? append(in->name, &converted, (char *)bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes), err)
                : sprig_fail(err, SPRIG_BAD_FILE, "%s: not valid %s at byte %zu", in->name, encoding, at);
    }
    buffer_free(&in->text);
    in->text = converted;
    return status;
}

sprig_status input_check_utf8(const input *in, sprig_error *err)
{
    const uint8_t *text = (const uint8_t *)in->text.data;
    size_t line = 1;
    for (size_t at = 0; at < in->text.length;) {
        int32_t code = 0;
        utf8proc_ssize_t length = utf8proc_iterate(text + at, (utf8proc_ssize_t)(in->text.length - at), &code);
        if (length < 0)
            return sprig_fail(err, SPRIG_BAD_FILE, "%s: not UTF-8 text: line %zu has the byte 0x%02X; save it as UTF-8",
                              in->name, line, text[at]);
        line += code == '\n';
        at += (size_t)length;
    }
    return SPRIG_OK;
}

sprig_status input_check_narrow(const input *in, sprig_error *err)
{
    sprig_string text = buffer_view(&in->text);
    if (!wide_encoding(text) && !memchr(text.data, 0, text.length)) return SPRIG_OK;
    return sprig_fail(err, SPRIG_BAD_FILE, "%s: has a NUL, or is UTF-16 or UTF-32; save it as UTF-8", in->name);
}

void input_unify_line_ends(input *in)
{
    char *text = in->text.data;
    size_t kept = 0;
    for (size_t at = 0; at < in->text.length; at++) {
        if (text[at] == '\r' && text[at + 1] == '\n') continue;
        if (text[at] == '\r') text[at] = '\n';
        text[kept++] = text[at];
    }
    in->text.length = kept;
    if (text) text[kept] = '\0';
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
