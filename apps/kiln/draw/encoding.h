/* Turns a cairo surface of RGB24 pixels into the bytes of a picture file. */
#pragma once

#include <cairo.h>
#include <stdio.h>

void *surface_row(cairo_surface_t *surface, size_t y);

bool write_jpeg(cairo_surface_t *surface, FILE *stream);
bool write_png(cairo_surface_t *surface, FILE *stream);
