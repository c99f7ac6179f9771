/* Draws the kernels under the device's ceilings. Those with no counted arithmetic have no place on
 * a roofline, so they get a panel of their own under the memory ceiling. */
#include "bench/measurement.h"
#include "cli/setup.h"
#include "cli/utf8.h"
#include "draw/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 1280, HEIGHT = 760, TOP = 146, PANEL_HEIGHT = 486, LEFT = 84 };
enum { MOST_LABELS = 8, LABEL_FONT = 12, LEGEND_TOP = HEIGHT - 42 };

static const uint32_t inks[] = {0x2166d1, 0xe8820c, 0x12995a, 0xc9364f,
                                0x8456c9, 0x0e9fb3, 0x9c6b30, 0x8793a0};

/* Logarithmic, between two round numbers. */
typedef struct axis {
    int low, high;
} axis;

typedef struct dot {
    const kiln_kernel_time *kernel;
    double across, up; /* in the units of its panel's axes */
    double radius;
    uint32_t ink;
} dot;

typedef struct panel {
    rectangle area;
    axis across, up;
    dot *dots; /* the slowest first */
    int count;
} panel;

static axis axis_around(double least, double most)
{
    return (axis){round_number_above(least / 1.3) - 1, round_number_above(most * 1.3)};
}

static void fit_axes(panel *p, double across, double up)
{
    double least[2] = {across, up}, most[2] = {across, up};
    for (const dot *d = p->dots; d < p->dots + p->count; d++) {
        least[0] = fmin(least[0], d->across);
        most[0] = fmax(most[0], d->across);
        least[1] = fmin(least[1], d->up);
        most[1] = fmax(most[1], d->up);
    }
    p->across = axis_around(fmin(least[0], across / 4), most[0]);
    p->up = axis_around(fmin(least[1], up / 4), most[1]);
}

static double fraction(axis a, double value)
{
    return log(value / round_number(a.low)) / log(round_number(a.high) / round_number(a.low));
}

static double x_of(const panel *p, double value)
{
    return p->area.left + p->area.width * fraction(p->across, value);
}

static double y_of(const panel *p, double value)
{
    return p->area.top + p->area.height * (1 - fraction(p->up, value));
}

/* A crowded axis names only its powers of ten. */
static bool is_named(axis a, int number, double length)
{
    return length / (a.high - a.low) > 52 || number % 3 == 0;
}

static void draw_axes(cairo_t *cr, const panel *p, const char *title, const char *unit)
{
    const rectangle r = p->area;
    char text[32];
    canvas_set_font(cr, TEXT_FONT, CAIRO_FONT_WEIGHT_BOLD);
    write_text(cr, title, r.left, r.top - 20, 0, INK);
    canvas_set_font(cr, TEXT_FONT, CAIRO_FONT_WEIGHT_NORMAL);
    write_text(cr, unit, r.left + r.width / 2, r.top + r.height + 46, 0.5, FAINT_INK);
    for (int number = p->across.low; number <= p->across.high; number++) {
        const double x = round(x_of(p, round_number(number))) + 0.5;
        cairo_move_to(cr, x, r.top);
        cairo_rel_line_to(cr, 0, r.height);
        stroke(cr, GRID, 1, 1);
        snprintf(text, sizeof text, "%.9g", round_number(number));
        if (is_named(p->across, number, r.width))
            write_text(cr, text, x, r.top + r.height + 18, 0.5, FAINT_INK);
    }
    for (int number = p->up.low; number <= p->up.high; number++) {
        const double y = round(y_of(p, round_number(number))) + 0.5;
        cairo_move_to(cr, r.left, y);
        cairo_rel_line_to(cr, r.width, 0);
        stroke(cr, GRID, 1, 1);
        snprintf(text, sizeof text, "%.9g", round_number(number));
        if (is_named(p->up, number, 2 * r.height))
            write_text(cr, text, r.left - 10, y, 1, FAINT_INK);
    }
}

/* Level at `ceiling`, and falling to the left of `ridge` if that is on the axis. */
static void draw_roof(cairo_t *cr, const panel *p, double ridge, double ceiling)
{
    const double first = round_number(p->across.low), bottom = round_number(p->up.low);
    const double start = fmax(first, ridge * bottom / ceiling);
    cairo_move_to(cr, x_of(p, start), y_of(p, ceiling * fmin(1, start / ridge)));
    cairo_line_to(cr, x_of(p, fmax(ridge, first)), y_of(p, ceiling));
    cairo_rel_line_to(cr, p->area.left + p->area.width - x_of(p, fmax(ridge, first)), 0);
    canvas_set_colour(cr, colour_of_hex(INK), 1);
    cairo_set_line_width(cr, 2);
    cairo_stroke_preserve(cr);
    cairo_line_to(cr, p->area.left + p->area.width, y_of(p, bottom));
    cairo_line_to(cr, x_of(p, start), y_of(p, bottom));
    canvas_set_colour(cr, colour_of_hex(INK), 0.04);
    cairo_fill(cr);
}

static void draw_disc(cairo_t *cr, double x, double y, double radius, uint32_t ink)
{
    cairo_arc(cr, x, y, radius, 0, 2 * M_PI);
    canvas_set_colour(cr, colour_of_hex(ink), 0.7);
    cairo_fill_preserve(cr);
    stroke(cr, 0xffffff, 1, 0.9);
}

static rectangle bounds_of(const panel *p, const dot *d)
{
    return (rectangle){x_of(p, d->across) - d->radius, y_of(p, d->up) - d->radius, 2 * d->radius,
                       2 * d->radius};
}

static bool is_free(const panel *p, rectangle spot, const rectangle *labels, int label_count)
{
    double covered = spot.width * spot.height - shared_area(spot, p->area);
    for (int i = 0; i < p->count; i++)
        covered += shared_area(spot, bounds_of(p, &p->dots[i]));
    for (int i = 0; i < label_count; i++)
        covered += shared_area(spot, labels[i]);
    return covered < 1;
}

/* Puts the layer's number on a side of the dot where it hides nothing, if there is one. */
static void draw_dots(cairo_t *cr, const panel *p)
{
    static const int sides[][2] = {{0, 1}, {0, -1}, {1, 0}, {-1, 0}};
    rectangle labels[MOST_LABELS];
    int count = 0;
    for (const dot *d = p->dots; d < p->dots + p->count; d++)
        draw_disc(cr, x_of(p, d->across), y_of(p, d->up), d->radius, d->ink);
    canvas_set_font(cr, LABEL_FONT, CAIRO_FONT_WEIGHT_NORMAL);
    for (const dot *d = p->dots; d < p->dots + KILN_MIN(p->count, MOST_LABELS); d++) {
        char text[24];
        snprintf(text, sizeof text, "%d", d->kernel->label.layer);
        cairo_text_extents_t size;
        cairo_text_extents(cr, text, &size);
        for (int side = 0; side < KILN_LENGTH(sides) && d->kernel->label.layer >= 0; side++) {
            const double width = size.x_advance + 4, height = LABEL_FONT + 2;
            const double x = x_of(p, d->across) + sides[side][0] * (d->radius + width / 2);
            const double y = y_of(p, d->up) + sides[side][1] * (d->radius + height / 2);
            labels[count] = (rectangle){x - width / 2, y - height / 2, width, height};
            if (!is_free(p, labels[count], labels, count)) continue;
            write_text(cr, text, x, y, 0.5, INK);
            count++;
            break;
        }
    }
}

static int slowest_first(const void *a, const void *b)
{
    const double x = ((const dot *)a)->kernel->ms, y = ((const dot *)b)->kernel->ms;
    return (x < y) - (x > y);
}

/* Ops take inks in the order of their slowest kernels, and the rest share the last. */
static void colour_and_name_ops(cairo_t *cr, dot *dots, int count)
{
    const char *names[KILN_LENGTH(inks)];
    int named = 0;
    double x = LEFT;
    for (dot *d = dots; d < dots + count; d++) {
        int i = 0;
        while (i < named && strcmp(names[i], d->kernel->label.op) != 0)
            i++;
        i = KILN_MIN(i, KILN_LENGTH(inks) - 1);
        d->ink = inks[i];
        if (i < named) continue;
        names[named++] = d->kernel->label.op;
        draw_disc(cr, x + 7, LEGEND_TOP, 7, inks[i]);
        x += 46 + write_text(cr, named < KILN_LENGTH(inks) ? names[i] : "others", x + 20,
                             LEGEND_TOP, 0, INK);
    }
}

static void draw_heading(cairo_t *cr, const measurement *m)
{
    char text[512];
    const int64_t *input = m->timing.input.dims;
    char *name = utf8_repair(kiln_path_name(m->source));
    snprintf(text, sizeof text, "%s: %s at %dx%d, batch %d, %s", name ? name : "",
             work_name(m->work), (int)input[3], (int)input[2], (int)input[0],
             kiln_dtype_name(m->timing.dtype));
    free(name);
    canvas_set_font(cr, TITLE_FONT, CAIRO_FONT_WEIGHT_BOLD);
    write_text(cr, text, LEFT, 38, 0, INK);
    canvas_set_font(cr, TEXT_FONT, CAIRO_FONT_WEIGHT_NORMAL);
    snprintf(text, sizeof text,
             "%.4g ms on %s. A dot is a kernel, its area its time, its number its layer.",
             m->timing.ms, label_device(m->device).text);
    write_text(cr, text, LEFT, 64, 0, FAINT_INK);
    write_text(
        cr,
        "Above a ceiling, a kernel saves multiplications (Winograd) or finds its data in a cache.",
        LEFT, 84, 0, FAINT_INK);
}

/* `dots` has room for three times the kernels: all of them, then those of each panel. */
static void draw(cairo_t *cr, const measurement *m, dot *dots)
{
    const int count = m->timing.kernel_count;
    for (int i = 0; i < count; i++)
        dots[i].kernel = &m->timing.kernels[i];
    qsort(dots, count, sizeof *dots, slowest_first);
    draw_heading(cr, m);
    colour_and_name_ops(cr, dots, count);

    panel sums = {{LEFT, TOP, 700, PANEL_HEIGHT}, .dots = dots + count};
    panel moves = {{LEFT + 790, TOP, 366, PANEL_HEIGHT}, .dots = sums.dots + count};
    for (int i = 0; i < count && dots[i].kernel->ms > 0; i++) {
        const kiln_kernel_time *k = dots[i].kernel;
        panel *p = k->flops > 0 ? &sums : &moves;
        p->dots[p->count++] = (dot){k, k->flops > 0 ? k->flops / k->bytes : k->bytes / 1e6,
                                    (k->flops > 0 ? k->flops : k->bytes) / k->ms / 1e6,
                                    fmax(3, 16 * sqrt(k->ms / dots[0].kernel->ms)), dots[i].ink};
    }
    const double gigaflops = m->roofline.flops_per_second / 1e9;
    const double gigabytes = m->roofline.bytes_per_second / 1e9;
    char title[96];
    fit_axes(&sums, gigaflops / gigabytes, gigaflops);
    snprintf(title, sizeof title, "Arithmetic, in GFLOP/s (ceiling: %.0f)", gigaflops);
    draw_axes(cr, &sums, title, "FLOP per byte");
    draw_roof(cr, &sums, gigaflops / gigabytes, gigaflops);
    draw_dots(cr, &sums);

    fit_axes(&moves, moves.count ? moves.dots[0].across : 1, gigabytes);
    snprintf(title, sizeof title, "The rest, in GB/s (ceiling: %.1f)", gigabytes);
    draw_axes(cr, &moves, title, "MB read and written");
    draw_roof(cr, &moves, round_number(moves.across.low), gigabytes);
    draw_dots(cr, &moves);
}

kiln_status save_roofline(const measurement *m, const char *path, kiln_error *err)
{
    dot *dots = calloc(3 * (size_t)m->timing.kernel_count + 1, sizeof *dots);
    if (!dots) return kiln_out_of_memory(err);
    cairo_t *cr = canvas_create(WIDTH, HEIGHT);
    draw(cr, m, dots);
    const kiln_status status = canvas_save(cr, path, err);
    cairo_destroy(cr);
    free(dots);
    return status;
}
