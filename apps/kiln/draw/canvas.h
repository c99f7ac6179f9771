/* Pictures to draw on with cairo, and their way into files. */
#pragma once

#include "base/error.h"

#include <cairo.h>
#include <kiln/image.h>

typedef struct colour {
    double red, green, blue;
} colour;

typedef struct rectangle {
    double left, top, width, height;
} rectangle;

colour colour_of_hex(uint32_t rgb);
double shared_area(rectangle a, rectangle b);

/* A white canvas, for cairo_destroy(). Failures stay in it until canvas_save() reports them. */
cairo_t *canvas_create(int width, int height);

void canvas_set_colour(cairo_t *cr, colour c, double opacity);
void canvas_set_font(cairo_t *cr, double size, cairo_font_weight_t weight);
/* A thread's function. It spares the first text the milliseconds that fontconfig takes to start. */
void *canvas_find_fonts(void *unused);

/* Paints the image with its top left corner at the origin, a unit to a pixel. */
void canvas_paint_image(cairo_t *cr, const kiln_image *image);

/* Copies the canvas into an image of its size. */
kiln_status canvas_copy_to_image(cairo_t *cr, const kiln_image *image, kiln_error *err);

/* Adds to the path. */
void canvas_rounded_rectangle(cairo_t *cr, rectangle r, double radius);

bool is_png_name(const char *path);

/* Writes a PNG if the name asks for one, else a JPEG. */
kiln_status canvas_save(cairo_t *cr, const char *path, kiln_error *err);
