#include "table.h"

#include "../../common/shown.h"

#include <string.h>
#include <utf8proc.h>

void table_row(table *t)
{
    if (!t->rows) t->rows = json_array();
    json_array_append_new(t->rows, json_array());
}

void table_cell(table *t, const char *format, ...)
{
    sprig_error cell;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cell.message, sizeof cell.message, format, values);
    va_end(values);
    sprig_error_set(&cell, "%s", cell.message);
    json_array_append_new(json_array_get(t->rows, json_array_size(t->rows) - 1), json_label(cell.message));
}

static void put_text(const table *t, const char *text)
{
    for (; *text; text++) {
        if (t->markdown && strchr("\\|*_`<>[]&~", *text)) fputc('\\', t->to);
        fputc(*text, t->to);
    }
}

void table_line(const table *t, const char *before, const char *text, const char *after)
{
    if (t->markdown) fputs(before, t->to);
    put_text(t, text);
    fprintf(t->to, "%s\n", t->markdown ? after : "");
}

static const char *cell_at(const table *t, size_t row, size_t column)
{
    const char *text = json_string_value(json_array_get(json_array_get(t->rows, row), column));
    return text ? text : "";
}

/* In a terminal's columns. Jansson has already seen that a cell is UTF-8. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (utf8proc_int32_t character; *text; width += (size_t)utf8proc_charwidth(character))
        text += utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    return width;
}

static void print_row(const table *t, size_t row, const size_t *widths, size_t columns)
{
    size_t gap = 0;
    for (size_t i = 0; i < columns; i++) {
        const char *text = cell_at(t, row, i);
        if (t->markdown) {
            fputs("| ", t->to);
            put_text(t, text);
            fputs(i + 1 < columns ? " " : " |", t->to);
        } else if (*text) {
            fprintf(t->to, "%*s%s", (int)gap, "", text);
            gap = 0;
        }
        gap += widths[i] - width_of(text) + 3;
    }
    fputc('\n', t->to);
    for (size_t i = 0; t->markdown && row == 0 && i < columns; i++)
        fputs(i + 1 < columns ? "|---" : "|---|\n", t->to);
}

void table_flush(table *t)
{
    size_t widths[MOST_COLUMNS] = {0}, columns = json_array_size(json_array_get(t->rows, 0));
    if (columns > MOST_COLUMNS) columns = MOST_COLUMNS;
    for (size_t row = 0; row < json_array_size(t->rows); row++)
        for (size_t i = 0; i < columns; i++)
            if (width_of(cell_at(t, row, i)) > widths[i]) widths[i] = width_of(cell_at(t, row, i));
    for (size_t row = 0; row < json_array_size(t->rows); row++)
        print_row(t, row, widths, columns);
    fputc('\n', t->to);
    json_decref(t->rows);
    t->rows = NULL;
}
