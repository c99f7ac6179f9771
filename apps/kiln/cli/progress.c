#include "cli/progress.h"

#include "base/clock.h"
#include "cli/console.h"

#include <math.h>
#include <string.h>

static const double redraw_seconds = 0.1;
static const double least_line_seconds = 5, most_line_seconds = 300;

enum { NARROWEST_BAR = 8, WIDEST_BAR = 40, LONGEST_TEXT = 160 };

progress progress_start(const char *unit)
{
    return (progress){.unit = unit, .on_terminal = is_terminal(stderr)};
}

/* Lines grow rarer as a job goes on, so that the log of a week's run stays readable. */
static double pause_after(const progress *bar, double elapsed)
{
    if (bar->on_terminal) return redraw_seconds;
    return fmin(fmax(elapsed / 10, least_line_seconds), most_line_seconds);
}

bool progress_is_due(progress *bar, size_t done)
{
    const double now = kiln_now();
    if (bar->first_time == 0) {
        bar->first_done = done;
        bar->first_time = now;
        bar->next_time = now + pause_after(bar, 0);
    }
    return now >= bar->next_time && done > bar->first_done;
}

static void draw_bar(double fraction, int width, char *out)
{
    const int filled = (int)(fraction * width);
    *out++ = '[';
    for (int i = 0; i < width; i++)
        *out++ = (char)(i < filled ? '=' : i == filled ? '>' : ' ');
    stpcpy(out, "] ");
}

void progress_show(progress *bar, size_t done, size_t total, const char *note)
{
    const double now = kiln_now(), elapsed = now - bar->first_time;
    bar->next_time = now + pause_after(bar, elapsed);
    const double left = elapsed * (double)(total - done) / (double)(done - bar->first_done);

    char text[LONGEST_TEXT];
    const int digits = snprintf(nullptr, 0, "%zu", total);
    const int length = snprintf(text, sizeof text, "%s %*zu/%zu  %s%s", bar->unit, digits, done,
                                total, note, *note ? "  " : "");
    if (!bar->on_terminal) {
        print_line(stderr, "%s%s left", text, format_duration(ceil(left)).text);
        return;
    }

    /* A line that wrapped could not be redrawn in place. */
    const int columns = terminal_columns() - 1;
    const int room = columns - length - (int)strlen("[] 59 min 59 s left");
    char gauge[WIDEST_BAR + sizeof "[] "] = "";
    if (room >= NARROWEST_BAR)
        draw_bar((double)done / (double)total, KILN_MIN(room, WIDEST_BAR), gauge);
    char line[2 * LONGEST_TEXT];
    snprintf(line, sizeof line, "%s%s%s left", gauge, text, format_duration(ceil(left)).text);
    line[KILN_MIN(columns, (int)sizeof line - 1)] = 0;
    show_status(line);
}
