#include "draw/shapes.h"

#include "base/file.h"
#include "draw/canvas.h"
#include "math/random.h"

#include <math.h>

/* Lengths are fractions of the picture's side. */
static const float smallest_shape = 0.17f, largest_shape = 0.40f, least_gap = 0.02f;
static const float most_tilt = 0.22f; /* radians */

enum { FEWEST_SHAPES = 2, MOST_SHAPES = 5, PLACING_TRIES = 40, GLOWS = 7 };

typedef enum shape_kind { CIRCLE, SQUARE, TRIANGLE, SHAPE_KINDS } shape_kind;

static const char *const kind_names[SHAPE_KINDS] = {"circle", "square", "triangle"};

typedef struct shape {
    shape_kind kind;
    int corner_count;
    double corners[4][2]; /* from the top left of its box */
    rectangle box;
    double hue, saturation;
} shape;

typedef struct scene {
    shape shapes[MOST_SHAPES];
    int count;
    kiln_random random; /* goes on to choose the background */
} scene;

static double hue_ramp(double hue, int offset)
{
    const double sector = fmod(offset + 6 * hue, 6);
    return fmax(0, fmin(1, fmin(sector, 4 - sector)));
}

/* `hue` is in turns, and not negative. */
static colour colour_of_hsv(double hue, double saturation, double value)
{
    return (colour){value * (1 - saturation * hue_ramp(hue, 5)),
                    value * (1 - saturation * hue_ramp(hue, 3)),
                    value * (1 - saturation * hue_ramp(hue, 1))};
}

/* Makes `s` a regular polygon that stands on a side, but for the tilt, and fits its box to it. */
static void set_corners(shape *s, int count, double radius, double tilt)
{
    double low[2] = {0, 0}, high[2] = {0, 0};
    s->corner_count = count;
    for (int i = 0; i < count; i++) {
        const double angle = M_PI_2 + tilt + (2 * i + 1) * M_PI / count;
        for (int axis = 0; axis < 2; axis++) {
            s->corners[i][axis] = radius * (axis ? sin(angle) : cos(angle));
            low[axis] = fmin(low[axis], s->corners[i][axis]);
            high[axis] = fmax(high[axis], s->corners[i][axis]);
        }
    }
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < 2; axis++)
            s->corners[i][axis] -= low[axis];
    s->box.width = high[0] - low[0];
    s->box.height = high[1] - low[1];
}

static shape random_shape(kiln_random *random, shape_kind kind)
{
    const double size = kiln_random_uniform(random, smallest_shape, largest_shape);
    const double tilt = kiln_random_uniform(random, -most_tilt, most_tilt);
    shape s = {.kind = kind, .box = {.width = size, .height = size}};
    if (kind == SQUARE) set_corners(&s, 4, 0.64 * size, tilt);
    if (kind == TRIANGLE) set_corners(&s, 3, 0.66 * size, tilt);
    s.box.left = kiln_random_uniform(random, least_gap, 1 - least_gap - (float)s.box.width);
    s.box.top = kiln_random_uniform(random, least_gap, 1 - least_gap - (float)s.box.height);
    s.hue = kiln_random_uniform(random, 0, 1);
    s.saturation = kiln_random_uniform(random, 0.6f, 0.85f);
    return s;
}

static bool is_clear(const scene *view, rectangle box)
{
    const rectangle with_gap = {box.left - least_gap, box.top - least_gap,
                                box.width + 2 * least_gap, box.height + 2 * least_gap};
    for (int i = 0; i < view->count; i++)
        if (shared_area(with_gap, view->shapes[i].box) > 0) return false;
    return true;
}

static scene compose(uint64_t seed, int number)
{
    scene view = {.random = kiln_random_stream(seed, KILN_FOR_SYNTHETIC_DATA, 0, number)};
    const int wanted =
        FEWEST_SHAPES + (int)kiln_random_below(&view.random, MOST_SHAPES - FEWEST_SHAPES + 1);
    shape_kind kind = kiln_random_below(&view.random, SHAPE_KINDS);
    for (int tries = 0; tries < PLACING_TRIES && view.count < wanted; tries++) {
        const shape candidate = random_shape(&view.random, kind);
        if (!is_clear(&view, candidate.box)) continue;
        view.shapes[view.count++] = candidate;
        kind = kiln_random_below(&view.random, SHAPE_KINDS);
    }
    return view;
}

static void add_stop(cairo_pattern_t *gradient, double at, colour c, double opacity)
{
    cairo_pattern_add_color_stop_rgba(gradient, at, c.red, c.green, c.blue, opacity);
}

/* Fills the path, and frees the gradient. */
static void fill_with(cairo_t *cr, cairo_pattern_t *gradient)
{
    cairo_set_source(cr, gradient);
    cairo_fill(cr);
    cairo_pattern_destroy(gradient);
}

/* A wash of two hues, pale or dark, with soft patches of colour. */
static void paint_background(cairo_t *cr, kiln_random *random)
{
    const bool dark = kiln_random_below(random, 3) == 0;
    const double hue = kiln_random_uniform(random, 0, 1), slant = kiln_random_uniform(random, 0, 1);
    const double saturation = dark ? 0.5 : 0.13, value = dark ? 0.24 : 0.96;
    cairo_pattern_t *wash = cairo_pattern_create_linear(slant, 0, 1 - slant, 1);
    add_stop(wash, 0, colour_of_hsv(hue, saturation, value), 1);
    add_stop(wash, 1, colour_of_hsv(hue + 0.15, 1.3 * saturation, 0.9 * value), 1);
    cairo_rectangle(cr, 0, 0, 1, 1);
    fill_with(cr, wash);

    for (int i = 0; i < GLOWS; i++) {
        const double x = kiln_random_uniform(random, 0, 1), y = kiln_random_uniform(random, 0, 1);
        const double radius = kiln_random_uniform(random, 0.12f, 0.35f);
        const colour tint = colour_of_hsv(hue + kiln_random_uniform(random, 0, 0.4f),
                                          saturation + 0.12, dark ? 0.42 : 1);
        cairo_pattern_t *glow = cairo_pattern_create_radial(x, y, 0, x, y, radius);
        add_stop(glow, 0, tint, 0.55);
        add_stop(glow, 1, tint, 0);
        cairo_arc(cr, x, y, radius, 0, 2 * M_PI);
        fill_with(cr, glow);
    }
}

static void outline(cairo_t *cr, const shape *s, double shift)
{
    const double left = s->box.left + shift, top = s->box.top + shift, radius = s->box.width / 2;
    if (s->kind == CIRCLE) cairo_arc(cr, left + radius, top + radius, radius, 0, 2 * M_PI);
    for (int i = 0; i < s->corner_count; i++)
        cairo_line_to(cr, left + s->corners[i][0], top + s->corners[i][1]);
    cairo_close_path(cr);
}

static void paint_shape(cairo_t *cr, const shape *s)
{
    outline(cr, s, 0.008);
    cairo_set_source_rgba(cr, 0, 0, 0, 0.18);
    cairo_fill(cr);
    const rectangle box = s->box;
    cairo_pattern_t *shading =
        cairo_pattern_create_linear(box.left, box.top, box.left + box.width, box.top + box.height);
    add_stop(shading, 0, colour_of_hsv(s->hue, 0.85 * s->saturation, 0.96), 1);
    add_stop(shading, 1, colour_of_hsv(s->hue + 0.03, s->saturation + 0.1, 0.72), 1);
    outline(cr, s, 0);
    fill_with(cr, shading);
}

kiln_status shapes_write_picture(uint64_t seed, int number, int side, const char *path,
                                 kiln_error *err)
{
    scene view = compose(seed, number);
    cairo_t *cr = canvas_create(side, side);
    cairo_scale(cr, side, side);
    paint_background(cr, &view.random);
    for (int i = 0; i < view.count; i++)
        paint_shape(cr, &view.shapes[i]);
    const kiln_status status = canvas_save(cr, path, err);
    cairo_destroy(cr);
    return status;
}

static kiln_status write_labels(uint64_t seed, int number, const char *path, kiln_error *err)
{
    const scene view = compose(seed, number);
    kiln_output file;
    KILN_TRY(kiln_output_open(path, &file, err));
    file.expendable = true;
    for (const shape *s = view.shapes; s < view.shapes + view.count; s++)
        fprintf(file.stream, "%d %.4f %.4f %.4f %.4f\n", s->kind, s->box.left + s->box.width / 2,
                s->box.top + s->box.height / 2, s->box.width, s->box.height);
    return kiln_output_commit(&file, err);
}

static kiln_status write_names(const char *path, kiln_error *err)
{
    kiln_output file;
    KILN_TRY(kiln_output_open(path, &file, err));
    for (int kind = 0; kind < SHAPE_KINDS; kind++)
        fprintf(file.stream, "%s\n", kind_names[kind]);
    return kiln_output_commit(&file, err);
}

kiln_status shapes_write_dataset(uint64_t seed, int count, int side, const char *folder,
                                 kiln_error *err)
{
    kiln_path path;
    KILN_TRY(kiln_make_folder(folder, err));
    for (int number = 0; number < count; number++) {
        KILN_TRY(kiln_path_format(&path, err, "%s/%04d.jpg", folder, number));
        KILN_TRY(shapes_write_picture(seed, number, side, path.text, err));
        KILN_TRY(kiln_path_format(&path, err, "%s/%04d.txt", folder, number));
        KILN_TRY(write_labels(seed, number, path.text, err));
    }
    KILN_TRY(kiln_path_format(&path, err, "%s/shapes.names", folder));
    return write_names(path.text, err);
}
