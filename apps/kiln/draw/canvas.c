#include "draw/canvas.h"

#include "base/file.h"
#include "draw/encoding.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

colour colour_of_hex(uint32_t rgb)
{
    return (colour){(rgb >> 16) / 255.0, (rgb >> 8 & 255) / 255.0, (rgb & 255) / 255.0};
}

double shared_area(rectangle a, rectangle b)
{
    const double width = fmin(a.left + a.width, b.left + b.width) - fmax(a.left, b.left);
    const double height = fmin(a.top + a.height, b.top + b.height) - fmax(a.top, b.top);
    return fmax(width, 0) * fmax(height, 0);
}

cairo_t *canvas_create(int width, int height)
{
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    cairo_t *cr = cairo_create(surface);
    cairo_surface_destroy(surface);
    cairo_set_source_rgb(cr, 1, 1, 1);
    cairo_paint(cr);
    return cr;
}

void canvas_set_colour(cairo_t *cr, colour c, double opacity)
{
    cairo_set_source_rgba(cr, c.red, c.green, c.blue, opacity);
}

void canvas_set_font(cairo_t *cr, double size, cairo_font_weight_t weight)
{
    /* A desktop's subpixel setting would leave coloured fringes in the file. */
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(cr, options);
    cairo_font_options_destroy(options);
    cairo_select_font_face(cr, "sans-serif", CAIRO_FONT_SLANT_NORMAL, weight);
    cairo_set_font_size(cr, size);
}

void *canvas_find_fonts(void *unused)
{
    cairo_t *cr = canvas_create(1, 1);
    cairo_font_extents_t extents;
    canvas_set_font(cr, 12, CAIRO_FONT_WEIGHT_BOLD);
    cairo_font_extents(cr, &extents);
    cairo_destroy(cr);
    return unused;
}

void canvas_paint_image(cairo_t *cr, const kiln_image *image)
{
    cairo_surface_t *copy =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, image->width, image->height);
    const uint8_t *rgb = image->pixels;
    for (int y = 0; y < image->height && !cairo_surface_status(copy); y++) {
        uint32_t *row = surface_row(copy, y);
        for (int x = 0; x < image->width; x++, rgb += 3)
            row[x] = (uint32_t)rgb[0] << 16 | (uint32_t)rgb[1] << 8 | rgb[2];
    }
    cairo_surface_mark_dirty(copy);
    cairo_save(cr);
    cairo_set_source_surface(cr, copy, 0, 0);
    cairo_pattern_set_extend(cairo_get_source(cr), CAIRO_EXTEND_PAD);
    cairo_rectangle(cr, 0, 0, image->width, image->height);
    cairo_fill(cr);
    cairo_restore(cr);
    cairo_surface_destroy(copy);
}

static kiln_status finish_drawing(cairo_t *cr, const char *what, kiln_error *err)
{
    if (cairo_status(cr))
        return kiln_fail(err, KILN_UNSUPPORTED, "cannot draw %s: %s", what,
                         cairo_status_to_string(cairo_status(cr)));
    cairo_surface_flush(cairo_get_target(cr));
    return KILN_OK;
}

kiln_status canvas_copy_to_image(cairo_t *cr, const kiln_image *image, kiln_error *err)
{
    KILN_TRY(finish_drawing(cr, "the picture", err));
    uint8_t *rgb = image->pixels;
    for (int y = 0; y < image->height; y++) {
        const uint32_t *row = surface_row(cairo_get_target(cr), y);
        for (const uint32_t *end = row + image->width; row < end; row++, rgb += 3) {
            const uint32_t pixel = *row;
            rgb[0] = (uint8_t)(pixel >> 16);
            rgb[1] = (uint8_t)(pixel >> 8);
            rgb[2] = (uint8_t)pixel;
        }
    }
    return KILN_OK;
}

void canvas_rounded_rectangle(cairo_t *cr, rectangle r, double radius)
{
    radius = fmin(radius, fmin(r.width, r.height) / 2);
    const double left = r.left + radius, right = r.left + r.width - radius;
    const double top = r.top + radius, bottom = r.top + r.height - radius;
    cairo_new_sub_path(cr);
    cairo_arc(cr, right, top, radius, -M_PI_2, 0);
    cairo_arc(cr, right, bottom, radius, 0, M_PI_2);
    cairo_arc(cr, left, bottom, radius, M_PI_2, M_PI);
    cairo_arc(cr, left, top, radius, M_PI, 3 * M_PI_2);
    cairo_close_path(cr);
}

bool is_png_name(const char *path)
{
    return strcasecmp(kiln_path_extension(path), ".png") == 0;
}

kiln_status canvas_save(cairo_t *cr, const char *path, kiln_error *err)
{
    KILN_TRY(finish_drawing(cr, path, err));
    cairo_surface_t *surface = cairo_get_target(cr);

    kiln_output file;
    KILN_TRY(kiln_output_open(path, &file, err));
    file.expendable = true;
    const bool encoded = (is_png_name(path) ? write_png : write_jpeg)(surface, file.stream);
    if (encoded) return kiln_output_commit(&file, err);
    const kiln_status status = kiln_fail_errno(err, "write", path);
    kiln_output_discard(&file);
    return status;
}
