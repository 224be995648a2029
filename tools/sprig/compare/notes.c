#include "notes.h"

#include "../../common/shown.h"

enum { MOST_NOTES = 100 };

void notes_add(json_t *notes, sprig_log_level level, const char *format, ...)
{
    sprig_error line;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line.message, sizeof line.message, format, values);
    va_end(values);
    sprig_error_set(&line, "%s: %s", level == SPRIG_LOG_WARNING ? "warning" : "note", line.message);

    json_t *note = json_label(line.message);
    bool wanted = json_array_size(notes) < MOST_NOTES;
    for (size_t i = 0; wanted && i < json_array_size(notes); i++)
        wanted = !json_equal(json_array_get(notes, i), note);
    if (wanted) {
        fprintf(stderr, "%s\n", line.message);
        json_array_append(notes, note);
    }
    json_decref(note);
}
