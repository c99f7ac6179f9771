#include "library/library.h"

static kiln_planes planes_of(image im)
{
    if (!im.data || im.w < 1 || im.h < 1 || im.c < 1) give_up("the image is empty");
    return (kiln_planes){im.w, im.h, im.c, im.data};
}

image make_image(int w, int h, int c)
{
    if (w < 0 || h < 0 || c < 0 || (double)w * h * c > 4.0 * KILN_MAX_IMAGE_PIXELS)
        give_up("an image cannot be %dx%d with %d channels", w, h, c);
    return (image){w, h, c, allocate((size_t)w * h * c, sizeof(float))};
}

void free_image(image m)
{
    free(m.data);
}

void copy_image_from_bytes(image im, char *pdata)
{
    kiln_planes_fill(planes_of(im), (const uint8_t *)pdata);
}

kiln_placement place_image(kiln_fit fit, int image_width, int image_height, int width, int height)
{
    return kiln_place_image(&(kiln_preprocessing){.fit = fit}, image_width, image_height, width,
                            height);
}

void resample(image to, kiln_fit fit, image from)
{
    const kiln_planes source = planes_of(from), target = planes_of(to);
    kiln_error err;
    require(
        kiln_planes_resample(target, place_image(fit, from.w, from.h, to.w, to.h), source, &err),
        &err);
}

static image fitted(image im, kiln_fit fit, int w, int h)
{
    const image out = make_image(w, h, im.c);
    resample(out, fit, im);
    return out;
}

image resize_image(image im, int w, int h)
{
    return fitted(im, KILN_STRETCH, w, h);
}

image letterbox_image(image im, int w, int h)
{
    return fitted(im, KILN_LETTERBOX, w, h);
}

image load_image_color(char *filename, int w, int h)
{
    kiln_error err;
    kiln_image decoded;
    if (kiln_image_read(filename, &decoded, &err)) {
        complain(err.message);
        return (image){};
    }
    const image whole = make_image(decoded.width, decoded.height, 3);
    copy_image_from_bytes(whole, (char *)decoded.pixels);
    kiln_image_free(&decoded);
    if (!w || !h || (w == whole.w && h == whole.h)) return whole;
    const image resized = resize_image(whole, w, h);
    free_image(whole);
    return resized;
}

void rgbgr_image(image im)
{
    if (im.c < 3) give_up("an image of %d channels has no red and blue to swap", im.c);
    const size_t pixels = (size_t)im.w * im.h;
    for (float *red = im.data, *blue = red + 2 * pixels; red < im.data + pixels; red++, blue++) {
        const float value = *red;
        *red = *blue;
        *blue = value;
    }
}
