#include "draw/chart.h"

#include "base/file.h"
#include "cli/console.h"
#include "draw/plot.h"

#include <math.h>

enum {
    WIDTH = 1100,
    HEIGHT = 760,
    LEFT_MARGIN = 78,
    RIGHT_MARGIN = 40,
    MOST_MARKERS = 60,
    SMOOTH_POINTS = 100,
};

enum {
    LOSS_COLOUR = 0x2166d1,
    SCORE_COLOUR = 0x12995a,
    SECOND_SCORE_COLOUR = 0xe8820c,
};

typedef struct panel {
    rectangle area;
    double steps;
    double low, high;
    bool logarithmic;
    double legend_right; /* where the next entry of the legend ends */
} panel;

static double x_of(const panel *p, double step)
{
    return p->area.left + p->area.width * step / p->steps;
}

static double y_of(const panel *p, double value)
{
    value = fmax(p->low, fmin(value, p->high));
    const double fraction = p->logarithmic ? log(value / p->low) / log(p->high / p->low)
                                           : (value - p->low) / (p->high - p->low);
    return p->area.top + p->area.height * (1 - fraction);
}

static void draw_level(cairo_t *cr, const panel *p, double value, const char *format)
{
    const double y = round(y_of(p, value)) + 0.5;
    cairo_move_to(cr, p->area.left, y);
    cairo_rel_line_to(cr, p->area.width, 0);
    stroke(cr, GRID, 1, 1);
    char text[32];
    snprintf(text, sizeof text, format, value);
    write_text(cr, text, p->area.left - 10, y, 1, FAINT_INK);
}

static void draw_title_and_steps(cairo_t *cr, const panel *p, const char *title)
{
    canvas_set_font(cr, TITLE_FONT, CAIRO_FONT_WEIGHT_BOLD);
    write_text(cr, title, p->area.left, p->area.top - 26, 0, INK);
    canvas_set_font(cr, TEXT_FONT, CAIRO_FONT_WEIGHT_NORMAL);
    const int64_t interval = llround(round_number(round_number_above(fmax(1, p->steps / 10))));
    for (int64_t step = 0; step <= (int64_t)p->steps; step += interval) {
        const double x = round(x_of(p, (double)step)) + 0.5;
        cairo_move_to(cr, x, p->area.top);
        cairo_rel_line_to(cr, 0, p->area.height);
        stroke(cr, GRID, 1, 1);
        write_text(cr, format_count(step).text, x, p->area.top + p->area.height + 18, 0.5,
                   FAINT_INK);
    }
}

/* Entries go from right to left. */
static void add_to_legend(cairo_t *cr, panel *p, const char *text, uint32_t ink, double opacity)
{
    const double y = p->area.top - 24;
    const double left = p->legend_right - write_text(cr, text, p->legend_right, y, 1, INK);
    cairo_move_to(cr, left - 10, y);
    cairo_rel_line_to(cr, -20, 0);
    stroke(cr, ink, 3, opacity);
    p->legend_right = left - 56;
}

/* Adds to the path the means of runs of `group` points, and returns the last of them. */
static point trace(cairo_t *cr, const panel *p, const series *points, size_t group)
{
    point mean = {};
    for (size_t first = 0; first < points->count; first += group) {
        const size_t count = KILN_MIN(group, points->count - first);
        mean = (point){};
        for (size_t i = first; i < first + count; i++) {
            mean.step += points->items[i].step / (double)count;
            mean.value += points->items[i].value / (double)count;
        }
        cairo_line_to(cr, x_of(p, mean.step), y_of(p, mean.value));
    }
    return mean;
}

static void draw_loss_levels(cairo_t *cr, panel *p, const series *loss)
{
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < loss->count; i++) {
        if (loss->items[i].value > 0) least = fmin(least, loss->items[i].value);
        most = fmax(most, loss->items[i].value);
    }
    if (most == 0) least = most = 1;
    int lowest = round_number_above(least) - 1, highest = round_number_above(most);
    const int stride = highest - lowest > 9 ? 3 : 1; /* only powers of ten on a long axis */
    while (lowest % stride)
        lowest--;
    while (highest % stride)
        highest++;
    p->low = round_number(lowest);
    p->high = round_number(highest);
    for (int number = lowest; number <= highest; number += stride)
        draw_level(cr, p, round_number(number), "%g");
}

static void draw_loss(cairo_t *cr, panel *p, const series *loss)
{
    const double faint = 0.25;
    draw_title_and_steps(cr, p, "Training loss");
    draw_loss_levels(cr, p, loss);
    if (!loss->count) return;
    trace(cr, p, loss, KILN_CEIL_DIV(loss->count, (size_t)4 * WIDTH));
    stroke(cr, LOSS_COLOUR, 1, faint);
    const point last = trace(cr, p, loss, KILN_CEIL_DIV(loss->count, SMOOTH_POINTS));
    stroke(cr, LOSS_COLOUR, 2.5, 1);
    char text[48];
    snprintf(text, sizeof text, "smoothed: %.4g", last.value);
    add_to_legend(cr, p, text, LOSS_COLOUR, 1);
    add_to_legend(cr, p, "each step", LOSS_COLOUR, faint);
}

static void draw_score(cairo_t *cr, panel *p, const series *score, const char *name, uint32_t ink)
{
    if (!score->count) return;
    const point last = trace(cr, p, score, 1);
    stroke(cr, ink, 2.5, 1);
    for (size_t i = score->count > MOST_MARKERS ? score->count - 1 : 0; i < score->count; i++) {
        cairo_arc(cr, x_of(p, score->items[i].step), y_of(p, score->items[i].value), 4, 0,
                  2 * M_PI);
        cairo_fill(cr);
    }
    char text[48];
    snprintf(text, sizeof text, "%s: %.3f", name, last.value);
    add_to_legend(cr, p, text, ink, 1);
}

static void draw_scores(cairo_t *cr, panel *p, const history *run)
{
    draw_title_and_steps(cr, p,
                         run->top1.count    ? "Validation accuracy"
                         : run->map50.count ? "Validation mAP"
                                            : "Validation");
    for (int fifths = 0; fifths <= 5; fifths++)
        draw_level(cr, p, fifths / 5.0, "%.1f");
    const double middle = p->area.left + p->area.width / 2;
    write_text(cr, "step", middle, p->area.top + p->area.height + 44, 0.5, FAINT_INK);
    if (!run->map50.count && !run->top1.count)
        write_text(cr, "not measured yet", middle, y_of(p, 0.5), 0.5, FAINT_INK);
    draw_score(cr, p, &run->map50_95, "mAP@0.5:0.95", SECOND_SCORE_COLOUR);
    draw_score(cr, p, &run->map50, "mAP@0.5", SCORE_COLOUR);
    draw_score(cr, p, &run->top5, "top-5", SECOND_SCORE_COLOUR);
    draw_score(cr, p, &run->top1, "top-1", SCORE_COLOUR);
}

static void draw_chart(cairo_t *cr, const history *run, int steps)
{
    cairo_set_line_join(cr, CAIRO_LINE_JOIN_ROUND);
    cairo_set_line_cap(cr, CAIRO_LINE_CAP_ROUND);
    panel upper = {.area = {LEFT_MARGIN, 62, WIDTH - LEFT_MARGIN - RIGHT_MARGIN, 280},
                   .steps = KILN_MAX(steps, 1),
                   .high = 1,
                   .legend_right = WIDTH - RIGHT_MARGIN};
    panel lower = upper;
    lower.area.top = 432;
    lower.area.height = 260;
    upper.logarithmic = true;
    draw_loss(cr, &upper, &run->loss);
    draw_scores(cr, &lower, run);
}

kiln_status chart_write(const history *run, int steps, const char *path, kiln_error *err)
{
    cairo_t *cr = canvas_create(WIDTH, HEIGHT);
    draw_chart(cr, run, steps);
    const kiln_status status = canvas_save(cr, path, err);
    cairo_destroy(cr);
    return status;
}

kiln_status chart_save(const char *folder, int steps, kiln_error *err)
{
    kiln_path log_path, chart_path;
    KILN_TRY(kiln_path_format(&log_path, err, "%s/log.jsonl", folder));
    KILN_TRY(kiln_path_format(&chart_path, err, "%s/" CHART_NAME, folder));
    history run;
    kiln_status status = history_read(log_path.text, &run, err);
    if (!status) status = chart_write(&run, steps, chart_path.text, err);
    history_free(&run);
    return status;
}
