#include "data/image/codec.h"
#include "support/pictures.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 61, HEIGHT = 38, BYTES = WIDTH * HEIGHT * 3, JPEG_LOSS = 8 };

static kiln_error err;
static kiln_image picture, grey;

static int make_pictures(void **)
{
    picture = test_picture(WIDTH, HEIGHT, 1);
    grey = test_picture(WIDTH, HEIGHT, 2);
    for (int i = 0; i < BYTES; i++)
        grey.pixels[i] = grey.pixels[i / 3 * 3];
    return 0;
}

static int free_pictures(void **)
{
    kiln_image_free(&picture);
    kiln_image_free(&grey);
    return 0;
}

static void assert_shows(kiln_path path, const kiln_image *expected, int tolerance)
{
    kiln_image image, size;
    assert_ok(kiln_image_read(path.text, &image, &err));
    assert_ok(kiln_image_measure(path.text, &size, &err));
    assert_true(image.width == expected->width && image.height == expected->height);
    assert_true(size.width == image.width && size.height == image.height && !size.pixels);
    for (int i = 0; i < image.width * image.height * 3; i++)
        assert_that(abs(image.pixels[i] - expected->pixels[i]) <= tolerance,
                    "%s: byte %d is %d, not %d", path.text, i, image.pixels[i],
                    expected->pixels[i]);
    kiln_image_free(&image);
}

static void assert_refused(kiln_path path, kiln_status status, const char *fragment)
{
    kiln_image image;
    assert_fails(kiln_image_read(path.text, &image, &err), status, fragment);
    assert_non_null(strstr(err.message, path.text));
    assert_null(image.pixels);
}

typedef struct file_bytes {
    char *bytes;
    size_t size;
} file_bytes;

static file_bytes bytes_of(kiln_path path)
{
    file_bytes file;
    assert_ok(kiln_file_read(path.text, &file.bytes, &file.size, &err));
    return file;
}

static void every_kind_of_jpeg_gives_rgb(void **)
{
    const test_jpeg_style styles[] = {{}, {.progressive = true}, {.cmyk = true}, {.grey = true}};
    for (int i = 0; i < KILN_LENGTH(styles); i++) {
        const kiln_image *source = styles[i].grey ? &grey : &picture;
        assert_shows(test_write_jpeg("kind.jpg", source, styles[i]), source, JPEG_LOSS);
    }
}

/* A palette has the 256 greys. */
static kiln_path write_png(const kiln_image *image, int type, int depth, int interlace,
                           int orientation)
{
    const kiln_path path = test_scratch("really a png.jpg");
    FILE *file = fopen(path.text, "wb");
    assert_that(file, "cannot open a scratch file");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, image->width, image->height, depth, type, interlace, 0, 0);
    png_color palette[256];
    for (int i = 0; i < 256; i++)
        palette[i] = (png_color){i, i, i};
    if (type == PNG_COLOR_TYPE_PALETTE) {
        png_set_PLTE(png, info, palette, 256);
        png_set_tRNS(png, info, (png_byte[]){0}, 1, nullptr);
    }
    test_exif exif = test_exif_block(orientation);
    if (orientation) png_set_eXIf_1(png, info, sizeof exif - 6, exif.bytes + 6);
    png_write_info(png, info);
    const int channels = png_get_channels(png, info), colours = channels >= 3 ? 3 : 1;
    for (int pass = png_set_interlace_handling(png); pass > 0; pass--)
        for (int y = 0; y < image->height; y++) {
            png_byte row[WIDTH * 8], *at = row;
            for (int x = 0; x < image->width; x++)
                for (int c = 0; c < channels; c++, at += depth / 8)
                    memset(at, c < colours ? image->pixels[(y * image->width + x) * 3 + c] : 200,
                           depth / 8);
            png_write_row(png, row);
        }
    png_write_end(png, nullptr);
    png_destroy_write_struct(&png, &info);
    fclose(file);
    return path;
}

static void every_kind_of_png_gives_rgb(void **)
{
    const int types[] = {PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA, PNG_COLOR_TYPE_GRAY,
                         PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_PALETTE};
    for (int i = 0; i < KILN_LENGTH(types); i++)
        for (int depth = 8; depth <= (types[i] == PNG_COLOR_TYPE_PALETTE ? 8 : 16); depth += 8)
            for (int interlace = 0; interlace < 2; interlace++) {
                const kiln_image *source = i < 2 ? &picture : &grey;
                assert_shows(write_png(source, types[i], depth, interlace, 0), source, 0);
            }
}

/* What a camera stores for the upright picture. EXIF names the sides of the scene on which the
 * stored first row and first column lie. */
static kiln_image stored_as(int orientation)
{
    static const char *const sides[] = {"", "TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"};
    const char *side = sides[orientation];
    const bool sideways = side[0] == 'L' || side[0] == 'R';
    const kiln_image stored = test_picture(sideways ? HEIGHT : WIDTH, sideways ? WIDTH : HEIGHT, 0);
    for (int row = 0; row < stored.height; row++)
        for (int column = 0; column < stored.width; column++) {
            int x = sideways ? row : column, y = sideways ? column : row;
            if (strchr(side, 'R')) x = WIDTH - 1 - x;
            if (strchr(side, 'B')) y = HEIGHT - 1 - y;
            memcpy(&stored.pixels[(size_t)(row * stored.width + column) * 3],
                   &picture.pixels[(size_t)(y * WIDTH + x) * 3], 3);
        }
    return stored;
}

static void images_are_turned_upright(void **)
{
    for (int orientation = 1; orientation <= 8; orientation++) {
        kiln_image stored = stored_as(orientation);
        const test_jpeg_style style = {.orientation = orientation};
        assert_shows(test_write_jpeg("turned.jpg", &stored, style), &picture, JPEG_LOSS);
        assert_shows(write_png(&stored, PNG_COLOR_TYPE_RGB, 8, 0, orientation), &picture, 0);
        kiln_image_free(&stored);
    }
}

/* `left_out` bytes at the end carry no pixels. */
static void assert_every_cut_is_refused(kiln_path path, size_t left_out, const char *fragment)
{
    const file_bytes file = bytes_of(path);
    for (size_t size = 8; size < file.size - left_out; size += 1 + size / 16)
        assert_refused(test_write_bytes("cut", file.bytes, size), KILN_BAD_FILE, fragment);
    free(file.bytes);
}

static void cut_files_are_refused(void **)
{
    assert_every_cut_is_refused(test_write_jpeg("a.jpg", &picture, (test_jpeg_style){}), 2,
                                "cut short");
    assert_every_cut_is_refused(
        test_write_jpeg("a.jpg", &picture, (test_jpeg_style){.progressive = true}), 0, "cut short");
    assert_every_cut_is_refused(test_write_png("a.png", &picture), 12, "cut short");
}

/* Writes the file with `count` bytes of `filler` put in at `at`. */
static kiln_path with_filler(file_bytes file, size_t at, int filler, size_t count)
{
    const kiln_path path = test_write_bytes("filled.jpg", file.bytes, at);
    FILE *stream = fopen(path.text, "ab");
    assert_that(stream, "cannot open a scratch file");
    for (size_t i = 0; i < count; i++)
        fputc(filler, stream);
    fwrite(file.bytes + at, 1, file.size - at, stream);
    fclose(stream);
    return path;
}

static void harmless_jpeg_flaws_are_borne(void **)
{
    const file_bytes file = bytes_of(test_write_jpeg("a.jpg", &picture, (test_jpeg_style){}));
    assert_shows(test_write_bytes("no end.jpg", file.bytes, file.size - 2), &picture, JPEG_LOSS);
    assert_shows(with_filler(file, file.size - 2, 0, 500), &picture, JPEG_LOSS);
    assert_shows(with_filler(file, file.size - 2, 7, 12), &picture, JPEG_LOSS);
    assert_shows(with_filler(file, file.size, 7, 500), &picture, JPEG_LOSS);
    assert_shows(with_filler(file, 2, 7, 100000), &picture, JPEG_LOSS);
    free(file.bytes);
}

static void other_bad_files_name_the_cause(void **)
{
    assert_refused(test_scratch("missing.jpg"), KILN_IO, "No such file");
    assert_refused(test_write("empty.jpg", ""), KILN_BAD_FILE, "empty");
    assert_refused(test_write("page.jpg", "<html>404</html>"), KILN_BAD_FILE, "not a JPEG");
    assert_refused(test_write("a.jpg", "GIF89a"), KILN_UNSUPPORTED, "a GIF");

    file_bytes file = bytes_of(test_write_png("a.png", &picture));
    file.bytes[file.size - 40] ^= 1;
    assert_refused(test_write_bytes("a.png", file.bytes, file.size), KILN_BAD_FILE, "PNG");
    free(file.bytes);

    file = bytes_of(test_write_jpeg("a.jpg", &picture, (test_jpeg_style){}));
    assert_refused(with_filler(file, file.size - 200, 0x55, 4000), KILN_BAD_FILE, "Corrupt");
    char *frame = memmem(file.bytes, file.size, "\xff\xc0", 2);
    memset(frame + 5, 0x80, 4);
    assert_refused(test_write_bytes("huge.jpg", file.bytes, file.size), KILN_UNSUPPORTED,
                   "32896x32896 pixels are past the limit");
    free(file.bytes);
}

static void put(FILE *file, int bytes, const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int byte = 0; byte < bytes; byte++)
            fputc((int)(values[i] >> 8 * byte & 255), file);
}
#define PUT(file, bytes, ...)                                                                      \
    put(file, bytes, (uint32_t[]){__VA_ARGS__}, KILN_LENGTH(((uint32_t[]){__VA_ARGS__})))

static kiln_path write_bmp(void)
{
    const kiln_path path = test_write("a.bmp", "BM");
    FILE *file = fopen(path.text, "ab");
    assert_that(file, "cannot open a scratch file");
    const int pitch = KILN_ROUND_UP(WIDTH * 3, 4);
    PUT(file, 4, 54 + pitch * HEIGHT, 0, 54, 40, WIDTH, HEIGHT, 24 << 16 | 1, 0, 0, 0, 0, 0, 0);
    for (int y = HEIGHT - 1; y >= 0; y--)
        for (int i = 0; i < pitch; i++)
            fputc(i < WIDTH * 3 ? picture.pixels[y * WIDTH * 3 + i / 3 * 3 + 2 - i % 3] : 0, file);
    fclose(file);
    return path;
}

#ifdef KILN_FFMPEG

/* The directory lies far into the file, as in any real TIFF. */
static kiln_path write_tiff(const kiln_image *image, int compression, int orientation)
{
    enum { DIRECTORY = 70000, TAGS = 10 };
    const kiln_path path = test_scratch("a.tif");
    FILE *file = fopen(path.text, "wb");
    assert_that(file, "cannot open a scratch file");
    PUT(file, 4, 0x2a4949, DIRECTORY);
    fwrite(image->pixels, 1, BYTES, file);
    fseek(file, DIRECTORY, SEEK_SET);
    const uint32_t tags[TAGS][2] = {{256, image->width},
                                    {257, image->height},
                                    {258, 8},
                                    {259, compression},
                                    {262, 2},
                                    {273, 8},
                                    {274, orientation},
                                    {277, 3},
                                    {278, image->height},
                                    {279, BYTES}};
    PUT(file, 2, TAGS);
    for (int i = 0; i < TAGS; i++)
        PUT(file, 4, 3 << 16 | tags[i][0], 1, tags[i][1]);
    PUT(file, 4, 0);
    fclose(file);
    return path;
}

static void rarer_formats_go_through_ffmpeg(void **)
{
    assert_shows(write_bmp(), &picture, 0);
    assert_every_cut_is_refused(write_bmp(), 0, "cut short");
    assert_shows(write_tiff(&picture, 1, 1), &picture, 0);
    assert_every_cut_is_refused(write_tiff(&picture, 1, 1), 4, "cut short");
    assert_refused(write_tiff(&picture, 7, 1), KILN_UNSUPPORTED, "JPEG-compressed");
    kiln_image stored = stored_as(6);
    assert_shows(write_tiff(&stored, 1, 6), &picture, 0);
    kiln_image_free(&stored);

    /* Lossless: a red pixel left of a blue one, to be turned clockwise. */
    static const char webp[] =
        "\x52\x49\x46\x46\x52\x00\x00\x00\x57\x45\x42\x50\x56\x50\x38\x58\x0a\x00\x00\x00\x08\x00"
        "\x00\x00\x01\x00\x00\x00\x00\x00\x56\x50\x38\x4c\x11\x00\x00\x00\x2f\x01\x00\x00\x00\x0f"
        "\x10\xf3\xbf\xff\xf3\x1f\x0e\x32\xa2\xff\x01\x00\x45\x58\x49\x46\x1a\x00\x00\x00\x4d\x4d"
        "\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00"
        "\x00\x00";
    const kiln_image column = {1, 2, (uint8_t[]){255, 0, 0, 0, 0, 255}};
    assert_shows(test_write_bytes("a.webp", webp, sizeof webp - 1), &column, 0);
}

#else

static void rarer_formats_go_through_ffmpeg(void **)
{
    assert_refused(write_bmp(), KILN_UNSUPPORTED, "built without");
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_jpeg_gives_rgb),
        cmocka_unit_test(every_kind_of_png_gives_rgb),
        cmocka_unit_test(images_are_turned_upright),
        cmocka_unit_test(cut_files_are_refused),
        cmocka_unit_test(harmless_jpeg_flaws_are_borne),
        cmocka_unit_test(other_bad_files_name_the_cause),
        cmocka_unit_test(rarer_formats_go_through_ffmpeg),
    };
    return cmocka_run_group_tests(tests, make_pictures, free_pictures);
}
