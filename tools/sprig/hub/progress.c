#include "progress.h"

#include "../../common/clock.h"
#include "../../common/shown.h"

#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, NAME_WIDTH = 26 };

void progress_update(progress *bar, uint64_t done)
{
    double time = monotonic_seconds();
    if (!bar->begun || done < bar->shown) {
        bar->begun = true;
        bar->started = bar->drawn = time;
        bar->first = bar->shown = done;
    }
    bool terminal = isatty(STDERR_FILENO);
    bool due = terminal ? time - bar->drawn > 0.1 : done - bar->shown > bar->total / 10 && time - bar->drawn > 1;
    if (!due && done < bar->total) return;
    bar->drawn = time;
    bar->shown = done;

    double part = bar->total ? (double)done / (double)bar->total : 1, seconds = time - bar->started;
    char filled[BAR_WIDTH + 1] = "";
    memset(filled, '#', (size_t)(part * BAR_WIDTH));
    size_t length = strlen(bar->name), hidden = terminal && length > NAME_WIDTH ? length - NAME_WIDTH : 0;
    fprintf(stderr, "%s%s [%-*s] %3d%% of %s", terminal ? "\r" : "", bar->name + hidden, BAR_WIDTH, filled,
            (int)(100 * part), format_bytes(bar->total).text);
    if (seconds > 0.5) fprintf(stderr, ", %s/s", format_bytes((uint64_t)((double)(done - bar->first) / seconds)).text);
    fputs(terminal ? "\033[K" : "\n", stderr);
    bar->line_open = terminal;
}

void progress_end(progress *bar)
{
    if (bar->line_open) fputc('\n', stderr);
    bar->line_open = false;
}
