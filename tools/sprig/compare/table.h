/* A table, or a line of prose, for the terminal or as Markdown. */
#ifndef SPRIG_COMPARE_TABLE_H
#define SPRIG_COMPARE_TABLE_H

#include <jansson.h>
#include <sprig/base.h>

enum { MOST_COLUMNS = 8 };

/* Set `to` and `markdown`, and leave the rest zero. */
typedef struct table {
    FILE *to;
    bool markdown;
    json_t *rows;
} table;

/* The first row is the heading. */
void table_row(table *t);
__attribute__((format(printf, 2, 3))) void table_cell(table *t, const char *format, ...);
/* Prints the table and a blank line, and empties it. */
void table_flush(table *t);
/* One line, with whatever Markdown would act on escaped. */
void table_line(const table *t, const char *before, const char *text, const char *after);

#endif
