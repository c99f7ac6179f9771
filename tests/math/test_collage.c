/* A classifier's augmentation, on images that are each one primary colour whose class is that
 * colour, so that a scene's pixels show what its labels must be. */
#include "math/collage.h"
#include "support/check.h"
#include "support/dice.h"

enum { IMAGES = 3, ROUNDS = 240, WIDTH = 32, HEIGHT = 24, IMAGE_WIDTH = 80, IMAGE_HEIGHT = 48 };

typedef struct source {
    kiln_frame frame;
    uint8_t pixels[IMAGE_HEIGHT * IMAGE_WIDTH][3];
} source;

static source sources[IMAGES];

typedef struct sample {
    kiln_scene scene;
    kiln_label labels[KILN_SCENE_LAYERS];
    int count;
} sample;

static int paint_sources(void **)
{
    for (int i = 0; i < IMAGES; i++) {
        sources[i].frame = (kiln_frame){IMAGE_WIDTH, IMAGE_HEIGHT, {99, 99, 99}};
        for (int at = 0; at < IMAGE_HEIGHT * IMAGE_WIDTH; at++)
            sources[i].pixels[at][i] = 255;
    }
    return 0;
}

/* Keys left at zero are off. */
static sample draw(kiln_augmentation keys, int round)
{
    static const kiln_label labels[] = {{.class_id = 0}, {.class_id = 1}, {.class_id = 2}};
    static const int64_t frames[] = {0, sizeof(source), 2 * sizeof(source)};
    static const int64_t offsets[] = {0, sizeof *labels, 2 * sizeof *labels, sizeof labels};
    const kiln_scene_sources from = {(const uint8_t *)sources, (const uint8_t *)labels, frames,
                                     offsets, (const int32_t[]){0, 1, 2, 1}};
    keys.saturation = keys.exposure = 1;
    keys.max_boxes = KILN_SCENE_LAYERS;
    if (keys.aspect == 0) keys.aspect = 1;
    if (!keys.min_crop) keys.min_crop = keys.max_crop = WIDTH;
    kiln_random dice = test_dice(0, round);
    sample s;
    s.count =
        kiln_draw_collage(&dice, &keys, &from, (const int[]){WIDTH, HEIGHT}, &s.scene, s.labels);
    return s;
}

/* Each class's share of the pixels, less its share of the labels. */
static double worst_surplus(const sample *s)
{
    double surplus[3] = {};
    for (int at = 0; at < WIDTH * HEIGHT; at++) {
        const kiln_rgb c =
            kiln_painted_pixel((const uint8_t *)sources, &s->scene, at % WIDTH, at / WIDTH);
        surplus[0] += c.r / (WIDTH * HEIGHT);
        surplus[1] += c.g / (WIDTH * HEIGHT);
        surplus[2] += c.b / (WIDTH * HEIGHT);
    }
    for (const kiln_label *l = s->labels; l < s->labels + s->count; l++)
        surplus[l->class_id] -= l->width * l->height;
    return fmax(fabs(surplus[0]), fmax(fabs(surplus[1]), fabs(surplus[2])));
}

static void labels_mix_by_area(void **)
{
    static const struct {
        kiln_augmentation keys;
        int quarters[3]; /* of the samples: blends, pastes, mosaics */
    } cases[] = {
        {{.flip = true, .aspect = 0.75f, .min_crop = WIDTH, .max_crop = 3 * WIDTH}, {0, 0, 0}},
        {{.mixup = true}, {2, 0, 0}},
        {{.cutmix = true}, {0, 2, 0}},
        {{.mosaic = true}, {0, 0, 2}},
        {{.cutmix = true, .mosaic = true}, {0, 1, 1}},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        int seen[3] = {};
        for (int round = 0; round < ROUNDS; round++) {
            const sample s = draw(cases[i].keys, round);
            assert_that(worst_surplus(&s) < 1e-5, "case %d, round %d: off by %g", i, round,
                        worst_surplus(&s));
            if (s.count > 1) seen[s.count == 4 ? 2 : s.scene.patch[0] > 0]++;
        }
        for (int kind = 0; kind < 3; kind++) {
            const int expected = cases[i].quarters[kind] * ROUNDS / 4;
            assert_in_range(seen[kind], expected * 2 / 3, expected * 4 / 3);
        }
    }
}

typedef struct range {
    double low, high;
} range;

static void widen(range *r, double value)
{
    *r = (range){fmin(r->low, value), fmax(r->high, value)};
}

static void assert_spans(const char *what, range r, double low, double high)
{
    const double slack = (high - low) / 10 + 1e-4;
    assert_that(r.low > low - 1e-4 && r.low < low + slack && r.high < high + 1e-4 &&
                    r.high > high - slack,
                "%s spans %g to %g, not %g to %g", what, r.low, r.high, low, high);
}

static void views_span_their_ranges(void **)
{
    const kiln_augmentation keys = {
        .flip = true, .aspect = 0.9f, .angle = 30, .min_crop = WIDTH / 2, .max_crop = 2 * WIDTH};
    range zoom = {INFINITY, -INFINITY}, aspect = zoom, degrees = zoom;
    int flipped = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const kiln_layer l = draw(keys, round).scene.layers[0];
        const double across = hypotf(l.x.step, l.shear[1]), down = hypotf(l.y.step, l.shear[0]);
        assert_true(l.turned && fabsf(l.x.step * l.shear[0] + l.shear[1] * l.y.step) < 1e-5f);
        widen(&zoom, IMAGE_HEIGHT / down / HEIGHT);
        widen(&aspect, across / down);
        widen(&degrees, atan2f(-l.shear[0], l.y.step) * 180 / M_PI);
        flipped += l.x.step < 0;
    }
    assert_spans("the zoom", zoom, 0.5, 2);
    assert_spans("the aspect", aspect, 0.9, 1 / 0.9);
    assert_spans("the angle", degrees, -30, 30);
    assert_in_range(flipped, ROUNDS * 2 / 5, ROUNDS * 3 / 5);
}

/* At the smallest crop two pixels of the image make one of the canvas, and 16 columns are spare. */
static void windows_reach_both_ends_and_a_crop_layer_moves_them_further(void **)
{
    for (int slack = 0; slack <= 6; slack += 6) {
        range left = {INFINITY, -INFINITY}, top = left;
        for (int round = 0; round < ROUNDS; round++) {
            const kiln_layer l =
                draw((kiln_augmentation){.crop = {{0, slack}}}, round).scene.layers[0];
            widen(&left, l.x.start);
            widen(&top, l.y.start);
        }
        assert_spans("the left edge", left, 0.5, 16.5);
        assert_spans("the top edge", top, 0.5 - slack, 0.5 + slack);
    }
}

static void a_small_image_lies_on_black_and_a_quarter_are_blurred(void **)
{
    int blurred = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const sample s = draw(
            (kiln_augmentation){.blur = 1, .min_crop = WIDTH / 2, .max_crop = WIDTH / 2}, round);
        const kiln_rgb corner = kiln_painted_pixel((const uint8_t *)sources, &s.scene, 0, 0);
        assert_true(corner.r + corner.g + corner.b == 0);
        blurred += s.scene.blur_size == KILN_CLASSIFIER_BLUR;
    }
    assert_in_range(blurred, ROUNDS / 6, ROUNDS / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_mix_by_area),
        cmocka_unit_test(views_span_their_ranges),
        cmocka_unit_test(windows_reach_both_ends_and_a_crop_layer_moves_them_further),
        cmocka_unit_test(a_small_image_lies_on_black_and_a_quarter_are_blurred),
    };
    return cmocka_run_group_tests(tests, paint_sources, nullptr);
}
