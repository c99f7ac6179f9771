#include "draw/overlay.h"

#include "cli/utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_LABELS = 100, /* more would only hide each other, so weaker boxes go without */
    SMALLEST_FONT = 10,
    EASY_FONT = 14,
    SMALLEST_PICTURE = 160,
};

/* In pixels, all in proportion to the picture. */
typedef struct style {
    double width, height;
    double font, line, padding;
} style;

typedef struct label {
    char *text;
    rectangle place;
} label;

static colour class_colour(int class_id)
{
    static const uint32_t palette[] = {
        0xff3b4e, 0x1f8fff, 0x22d36b, 0xffc61a, 0xb04dff, 0x12dede, 0xff7a1a,
        0xff5cc8, 0xb5e61d, 0x4a4af0, 0x00917c, 0xc2185b, 0x8fd0ff, 0xa8641c,
        0xd9b3ff, 0x2e7d1f, 0xffb199, 0x1c4f9c, 0x9cf5c8,
    };
    return colour_of_hex(palette[class_id % KILN_LENGTH(palette)]);
}

static colour text_colour_on(colour background)
{
    const double brightness =
        0.299 * background.red + 0.587 * background.green + 0.114 * background.blue;
    return colour_of_hex(brightness > 0.53 ? 0x101418 : 0xffffff);
}

/* `object` is the usual side of a box. Labels shrink with it, or they would bury the small objects
 * of a large picture. */
static style style_for(double width, double height, double object)
{
    const double fitting = fmin(sqrt(width * height) / 44, fmax(object / 6, EASY_FONT));
    const double font = fmax(SMALLEST_FONT, round(fitting));
    return (style){width, height, font, round(font / 6), round(font / 4)};
}

/* The outer edge of the box's frame, on whole pixels so that it is sharp. */
static rectangle frame_of(const kiln_detection *box, double zoom, const style *look)
{
    return (rectangle){round(box->left * zoom), round(box->top * zoom),
                       fmax(round(box->width * zoom), 2 * look->line),
                       fmax(round(box->height * zoom), 2 * look->line)};
}

static void draw_frame(cairo_t *cr, rectangle frame, colour c, const style *look)
{
    const double inset = look->line / 2;
    const rectangle middle = {frame.left + inset, frame.top + inset, frame.width - look->line,
                              frame.height - look->line};
    canvas_rounded_rectangle(cr, middle, inset);
    /* A faint dark rim parts the frame from a background of its own colour. */
    cairo_set_source_rgba(cr, 0, 0, 0, 0.25);
    cairo_set_line_width(cr, 1.6 * look->line);
    cairo_stroke_preserve(cr);
    canvas_set_colour(cr, c, 1);
    cairo_set_line_width(cr, look->line);
    cairo_stroke(cr);
}

/* The place on the frame's edge, inside the picture, that hides least of the earlier labels. */
static rectangle place_label(rectangle frame, double width, const label *earlier, int count,
                             const style *look)
{
    const double height = look->font + 2 * look->padding, bottom = frame.top + frame.height;
    const double tops[] = {frame.top - height + look->line, frame.top, bottom - look->line,
                           bottom - height};
    const double lefts[] = {frame.left, frame.left + frame.width - width};
    rectangle best = {};
    double least_hidden = INFINITY;
    for (int i = 0; i < KILN_LENGTH(tops) * KILN_LENGTH(lefts) && least_hidden > 0; i++) {
        const rectangle place = {fmax(0, fmin(lefts[i / KILN_LENGTH(tops)], look->width - width)),
                                 fmax(0, fmin(tops[i % KILN_LENGTH(tops)], look->height - height)),
                                 width, height};
        double hidden = 0;
        for (int j = 0; j < count; j++)
            hidden += shared_area(place, earlier[j].place);
        if (hidden < least_hidden) {
            least_hidden = hidden;
            best = place;
        }
    }
    return best;
}

static char *label_text(const kiln_detection *box, const char *const *names)
{
    char raw[128];
    snprintf(raw, sizeof raw, "%.100s %.0f%%", names[box->class_id], 100 * box->score);
    return utf8_printable(raw);
}

static void draw_label(cairo_t *cr, const label *tag, colour c, const style *look)
{
    canvas_rounded_rectangle(cr, tag->place, look->line);
    canvas_set_colour(cr, c, 1);
    cairo_fill(cr);
    canvas_set_colour(cr, text_colour_on(c), 1);
    cairo_move_to(cr, tag->place.left + look->padding,
                  tag->place.top + look->padding + round(0.82 * look->font));
    cairo_show_text(cr, tag->text);
    cairo_new_path(cr);
}

static void draw(cairo_t *cr, const kiln_image *image, double zoom, double object,
                 kiln_detections found, const char *const *names)
{
    const style look = style_for(image->width * zoom, image->height * zoom, object * zoom);
    cairo_save(cr);
    cairo_scale(cr, zoom, zoom);
    canvas_paint_image(cr, image);
    cairo_restore(cr);
    if (!found.count) return;

    /* Better boxes choose their labels' places first, and are drawn last, on top. */
    canvas_set_font(cr, look.font, CAIRO_FONT_WEIGHT_BOLD);
    label labels[MOST_LABELS];
    const int label_count = KILN_MIN(found.count, MOST_LABELS);
    for (int i = 0; i < label_count; i++) {
        cairo_text_extents_t extents;
        labels[i].text = label_text(&found.items[i], names);
        cairo_text_extents(cr, labels[i].text, &extents);
        labels[i].place = place_label(frame_of(&found.items[i], zoom, &look),
                                      ceil(extents.x_advance) + 2 * look.padding, labels, i, &look);
    }
    for (int i = found.count - 1; i >= 0; i--)
        draw_frame(cr, frame_of(&found.items[i], zoom, &look),
                   class_colour(found.items[i].class_id), &look);
    for (int i = label_count - 1; i >= 0; i--) {
        draw_label(cr, &labels[i], class_colour(found.items[i].class_id), &look);
        free(labels[i].text);
    }
}

void overlay_draw(cairo_t *cr, const kiln_image *image, double zoom, kiln_detections found,
                  const char *const *names)
{
    double logs = 0;
    for (int i = 0; i < found.count; i++)
        logs += log1p((double)found.items[i].width * found.items[i].height) / 2 / found.count;
    draw(cr, image, zoom, exp(logs), found, names);
}

kiln_status overlay_save(const kiln_image *image, kiln_detections found, const char *const *names,
                         const char *path, kiln_error *err)
{
    const int zoom = KILN_CEIL_DIV(SMALLEST_PICTURE, KILN_MAX(image->width, image->height));
    cairo_t *cr = canvas_create(image->width * zoom, image->height * zoom);
    overlay_draw(cr, image, zoom, found, names);
    const kiln_status status = canvas_save(cr, path, err);
    cairo_destroy(cr);
    return status;
}

kiln_status overlay_paint(const kiln_image *image, kiln_detections found, const char *const *names,
                          kiln_error *err)
{
    if (!found.count) return KILN_OK;
    cairo_t *cr = canvas_create(image->width, image->height);
    draw(cr, image, 1, INFINITY, found, names); /* labels keep their size from frame to frame */
    const kiln_status status = canvas_copy_to_image(cr, image, err);
    cairo_destroy(cr);
    return status;
}
