#include "draw/plot.h"

#include <math.h>

double write_text(cairo_t *cr, const char *text, double x, double y, double anchor, uint32_t ink)
{
    cairo_text_extents_t extents, digit;
    cairo_text_extents(cr, text, &extents);
    cairo_text_extents(cr, "0", &digit);
    canvas_set_colour(cr, colour_of_hex(ink), 1);
    cairo_move_to(cr, round(x - anchor * extents.x_advance), round(y + digit.height / 2));
    cairo_show_text(cr, text);
    cairo_new_path(cr);
    return extents.x_advance;
}

void stroke(cairo_t *cr, uint32_t ink, double width, double opacity)
{
    canvas_set_colour(cr, colour_of_hex(ink), opacity);
    cairo_set_line_width(cr, width);
    cairo_stroke(cr);
}

double round_number(int number)
{
    static const double leads[] = {1, 2, 5};
    const int power = (int)floor(number / 3.0);
    return leads[number - 3 * power] * pow(10, power);
}

int round_number_above(double value)
{
    int number = 3 * (int)floor(log10(value));
    while (round_number(number) < value)
        number++;
    return number;
}
