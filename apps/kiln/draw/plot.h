/* What all charts share: inks, text, lines and round numbers for axes. */
#pragma once

#include "draw/canvas.h"

enum { INK = 0x1f2933, FAINT_INK = 0x66727f, GRID = 0xe4e8ec };
enum { TITLE_FONT = 18, TEXT_FONT = 14 };

/* `anchor` is how much of the text lies left of x, and y is its middle. Returns its width. */
double write_text(cairo_t *cr, const char *text, double x, double y, double anchor, uint32_t ink);

void stroke(cairo_t *cr, uint32_t ink, double width, double opacity);

/* Round numbers are 1, 2 or 5 times a power of ten. Number 0 is 1, number 1 is 2, and so on. */
double round_number(int number);
int round_number_above(double value);
