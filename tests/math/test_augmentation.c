/* Augments three images, each a rectangle in one primary colour whose class is that colour, so
 * that a batch's pixels show where its labels must be. */
#include "math/augment.h"
#include "math/controls.h"
#include "support/devices.h"
#include "support/graphs.h"
#include "support/pictures.h"
#include "vision/frames.h"

enum { IMAGES = 3, BATCH = 96, WIDTH = 64, HEIGHT = 48, PICKS = 4, CONTROLS = 5 };
enum { PIXELS, LABELS, COUNTS };

static const int sizes[IMAGES][2] = {{WIDTH, HEIGHT}, {200, 100}, {90, 160}};
static kiln_label labels[IMAGES] = {
    {0.3f, 0.4f, 0.35f, 0.4f, 0}, {0.7f, 0.7f, 0.3f, 0.45f, 1}, {0.25f, 0.2f, 0.4f, 0.3f, 2}};
static const kiln_augmentation off = {
    .saturation = 1, .exposure = 1, .max_boxes = KILN_SCENE_LAYERS};

static void send_sources(kiln_device *device, kiln_ragged *frames, kiln_ragged *truths)
{
    kiln_error err;
    assert_ok(kiln_ragged_reset(frames, device, IMAGES, IMAGES * kiln_frame_bytes(200, 200), &err));
    assert_ok(kiln_ragged_reset(truths, device, IMAGES, sizeof labels, &err));
    for (int i = 0; i < IMAGES; i++) {
        kiln_image image = test_rectangle(sizes[i][0], sizes[i][1], &labels[i]);
        kiln_frames_append(frames, &image);
        memcpy(kiln_ragged_append(truths, sizeof *labels), &labels[i], sizeof *labels);
        kiln_image_free(&image);
    }
    assert_ok(kiln_ragged_send(frames, &err));
    assert_ok(kiln_ragged_send(truths, &err));
}

/* Samples from number `first` on. The first layer of sample n is image n modulo IMAGES. */
static test_values augment(kiln_device *device, kiln_augmentation augmentation, int first)
{
    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_image_attr attr = {BATCH - first, 3, HEIGHT, WIDTH, .augmentation = augmentation};
    const kiln_ragged_value frames = kiln_ragged_input(&g), truths = kiln_ragged_input(&g);
    const kiln_value picks =
        kiln_graph_input(&g, KILN_I32, KILN_SHAPE(attr.batch, KILN_SCENE_LAYERS));
    const kiln_value controls = kiln_graph_input(&g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_truth truth;
    kiln_graph_output(&g, kiln_augment(&g, frames, truths, picks, controls, &attr, &truth));
    kiln_graph_output(&g, truth.labels);
    kiln_graph_output(&g, truth.counts);

    test_values inputs = test_inputs_for(&g, nullptr);
    for (int i = 0; i < PICKS; i++)
        inputs.at[i].shape.rank = 0;
    for (int i = 0; i < attr.batch * KILN_SCENE_LAYERS; i++)
        kiln_store(&inputs.at[PICKS], i,
                   (first + i / KILN_SCENE_LAYERS + i % KILN_SCENE_LAYERS) % IMAGES);
    *(kiln_controls *)inputs.at[CONTROLS].data = (kiln_controls){5, 7, first};
    kiln_ragged sources[2] = {};
    send_sources(device, &sources[0], &sources[1]);
    kiln_plan *plan = test_plan(&g, nullptr, device, (kiln_plan_options){KILN_F32, true});
    kiln_plan_bind_ragged(plan, 0, &sources[0]);
    kiln_plan_bind_ragged(plan, 2, &sources[1]);
    const test_values batch = test_run_plan(plan, &g, device, &inputs);
    kiln_plan_free(plan);
    kiln_ragged_release(&sources[0]);
    kiln_ragged_release(&sources[1]);
    test_values_release(&inputs);
    kiln_graph_release(&g);
    return batch;
}

static double pixel(const test_values *batch, int n, int c, int y, int x)
{
    return kiln_load(&batch->at[PIXELS], kiln_offset4(&batch->at[PIXELS], n, c, y, x));
}

static const kiln_label *labels_of(const test_values *batch, int n)
{
    return (const kiln_label *)batch->at[LABELS].data + n * batch->at[LABELS].shape.dims[1];
}

static int count_of(const test_values *batch, int n)
{
    return (int)kiln_load(&batch->at[COUNTS], n);
}

/* How many pixels inside the labels of a class a pixel's centre is; negative if it is outside. */
static double depth_inside(const test_values *batch, int n, int c, int y, int x)
{
    double depth = -INFINITY;
    for (const kiln_label *l = labels_of(batch, n); l < labels_of(batch, n) + count_of(batch, n);
         l++)
        if (l->class_id == c)
            depth = fmax(depth, fmin(WIDTH * l->width / 2.0 - fabs(x + 0.5 - WIDTH * l->x),
                                     HEIGHT * l->height / 2.0 - fabs(y + 0.5 - HEIGHT * l->y)));
    return depth;
}

/* A blend halves the colour, and the padding has a little of it. */
static bool is_painted(const test_values *batch, int n, int c, int y, int x)
{
    return pixel(batch, n, c, y, x) > 0.3;
}

/* Resampling blurs an edge over a pixel, and a sliver under a pixel wide loses its label. */
static void check_sample(const test_values *batch, int n, const char *name)
{
    for (int c = 0; c < 3; c++)
        for (int y = 1; y + 1 < HEIGHT; y++)
            for (int x = 1; x + 1 < WIDTH; x++) {
                const double depth = depth_inside(batch, n, c, y, x);
                const bool painted = is_painted(batch, n, c, y, x);
                const bool solid = painted && is_painted(batch, n, c, y - 1, x - 1) &&
                                   is_painted(batch, n, c, y + 1, x + 1);
                assert_that(painted ? !solid || depth > 0 : depth < 1,
                            "%s, sample %d: colour %d at %d,%d is %g, at a depth of %g", name, n, c,
                            x, y, pixel(batch, n, c, y, x), depth);
            }
    for (const kiln_label *l = labels_of(batch, n); l < labels_of(batch, n) + count_of(batch, n);
         l++)
        assert_true(fabsf(l->x - 0.5f) + l->width / 2 < 0.50001f &&
                    fabsf(l->y - 0.5f) + l->height / 2 < 0.50001f && l->width * WIDTH >= 1 &&
                    l->height * HEIGHT >= 1);
}

static bool differs_from_source(const test_values *batch, int n)
{
    const kiln_label *a = labels_of(batch, n), *b = &labels[n % IMAGES];
    return count_of(batch, n) != 1 || a->class_id != b->class_id ||
           fabsf(a->x - b->x) + fabsf(a->y - b->y) + fabsf(a->width - b->width) +
                   fabsf(a->height - b->height) >
               1e-5f;
}

static void labels_follow_their_rectangles(void **state)
{
    static const struct {
        const char *name;
        kiln_augmentation keys;
        int changed; /* sixths of the samples */
    } cases[] = {
        {"nothing", {.jitter = 0}, 0},
        {"flip", {.flip = true}, 3},
        {"jitter", {.jitter = 0.2f}, 6},
        {"resize", {.resize = 1.5f}, 6},
        {"shrink", {.resize = 0.7f}, 6},
        {"mosaic", {.mosaic = true}, 3},
        {"mixup", {.mixup = true}, 3},
        {"letterbox", {.letter_box = true}, 4},
        {"all with mixup", {0.2f, 1.2f, .flip = true, .mixup = true}, 6},
        {"all with mosaic", {0.2f, 1.2f, .flip = true, .mosaic = true}, 6},
        {"all with letterbox", {0.2f, 1.2f, .flip = true, .mosaic = true, .letter_box = true}, 6},
    };
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        for (int i = 0; i < KILN_LENGTH(cases); i++) {
            kiln_augmentation keys = cases[i].keys;
            keys.saturation = keys.exposure = 1;
            keys.max_boxes = off.max_boxes;
            test_values batch = augment(devices->at[d], keys, 0);
            int changed = 0;
            for (int n = 0; n < BATCH; n++) {
                check_sample(&batch, n, cases[i].name);
                changed += differs_from_source(&batch, n);
            }
            const int expected = BATCH * cases[i].changed / 6,
                      spread = cases[i].changed == 3 ? BATCH / 6 : 0;
            assert_in_range(changed, expected - spread, expected + spread);
            test_values_release(&batch);
        }
}

static void an_image_of_the_networks_size_is_unchanged_when_all_is_off(void **state)
{
    const test_devices *devices = *state;
    kiln_image image = test_rectangle(WIDTH, HEIGHT, &labels[0]);
    for (int d = 0; d < devices->count; d++) {
        test_values batch = augment(devices->at[d], off, 0);
        for (int i = 0; i < 3 * WIDTH * HEIGHT; i++)
            assert_float_equal(kiln_load(&batch.at[PIXELS], i), image.pixels[i] / 255.0, 1e-5);
        test_values_release(&batch);
    }
    kiln_image_free(&image);
}

static void a_letterbox_keeps_shapes(void **state)
{
    const test_devices *devices = *state;
    kiln_augmentation keys = off;
    keys.letter_box = true;
    for (int d = 0; d < devices->count; d++) {
        test_values batch = augment(devices->at[d], keys, 0);
        for (int n = 0; n < IMAGES; n++) {
            const kiln_label *got = labels_of(&batch, n);
            const float zoom =
                fminf((float)WIDTH / (float)sizes[n][0], (float)HEIGHT / (float)sizes[n][1]);
            assert_float_equal(got->width * WIDTH, zoom * labels[n].width * sizes[n][0], 1e-3);
            assert_float_equal(got->height * HEIGHT, zoom * labels[n].height * sizes[n][1], 1e-3);
        }
        test_values_release(&batch);
    }
}

/* Pure red may turn by a tenth of the circle either way, and fade or darken by up to a third. */
static void colours_span_their_ranges(void **state)
{
    const test_devices *devices = *state;
    const kiln_augmentation keys = {
        .hue = 0.1f, .saturation = 1.5f, .exposure = 1.5f, .max_boxes = 1};
    for (int d = 0; d < devices->count; d++) {
        test_values batch = augment(devices->at[d], keys, 0);
        double least[3] = {1, 1, 1}, most_hue = -1;
        for (int n = 0; n < BATCH; n += IMAGES) {
            double rgb[3];
            for (int c = 0; c < 3; c++)
                rgb[c] =
                    pixel(&batch, n, c, (int)(labels[0].y * HEIGHT), (int)(labels[0].x * WIDTH));
            const double chroma = rgb[0] - fmin(rgb[1], rgb[2]);
            const double hsv[] = {(rgb[1] - rgb[2]) / chroma / 6, chroma / rgb[0], rgb[0]};
            for (int c = 0; c < 3; c++)
                least[c] = fmin(least[c], hsv[c]);
            most_hue = fmax(most_hue, hsv[0]);
            assert_true(hsv[1] <= 1 && hsv[2] <= 1);
        }
        assert_true(least[0] >= -0.1 && least[0] < -0.07 && most_hue <= 0.1 && most_hue > 0.07);
        assert_true(least[1] >= 1 / 1.5 && least[1] < 0.75 && least[2] >= 1 / 1.5 &&
                    least[2] < 0.75);
        test_values_release(&batch);
    }
}

/* Counts the samples that `keys` changes at a pixel just inside the red rectangle's corner, and at
 * one just outside it. */
static void count_degraded(kiln_device *device, kiln_augmentation keys, int *inside, int *outside)
{
    test_values batch = augment(device, keys, 0);
    const int x = (int)lroundf((labels[0].x - labels[0].width / 2) * WIDTH),
              y = (int)lroundf((labels[0].y - labels[0].height / 2) * HEIGHT);
    *inside = *outside = 0;
    for (int n = 0; n < BATCH; n += IMAGES) {
        *inside += pixel(&batch, n, 0, y, x) < 0.999;
        *outside += pixel(&batch, n, 0, y, x - 1) > 0.001;
    }
    test_values_release(&batch);
}

static void blur_and_noise_reach_their_share_of_images(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++) {
        int inside, outside;
        kiln_augmentation keys = off;
        keys.blur = 3; /* of 32: a third blurred whole, and a third outside the boxes */
        count_degraded(devices->at[d], keys, &inside, &outside);
        assert_in_range(inside, 5, 16);
        assert_in_range(outside, inside + 5, inside + 16);
        keys.blur = 0;
        keys.gaussian_noise = 40; /* half have noise, half of which is clipped away */
        count_degraded(devices->at[d], keys, &inside, &outside);
        assert_in_range(inside + outside, 8, 24);
    }
}

static void a_sample_does_not_depend_on_the_pass_that_it_falls_in(void **state)
{
    const test_devices *devices = *state;
    const kiln_augmentation keys = {
        0.3f, 1.5f, 0.1f, 1.5f, 1.5f, true, true, .gaussian_noise = 9, .max_boxes = 2};
    for (int d = 0; d < devices->count; d++) {
        test_values whole = augment(devices->at[d], keys, 0),
                    half = augment(devices->at[d], keys, BATCH / 2);
        const size_t bytes = kiln_view_bytes(&half.at[PIXELS]);
        assert_int_equal(memcmp((char *)whole.at[PIXELS].data + bytes, half.at[PIXELS].data, bytes),
                         0);
        for (int n = 0; n < BATCH / 2; n++)
            assert_true(count_of(&half, n) == count_of(&whole, BATCH / 2 + n) &&
                        count_of(&half, n) <= keys.max_boxes);
        test_values_release(&whole);
        test_values_release(&half);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_follow_their_rectangles),
        cmocka_unit_test(an_image_of_the_networks_size_is_unchanged_when_all_is_off),
        cmocka_unit_test(a_letterbox_keeps_shapes),
        cmocka_unit_test(colours_span_their_ranges),
        cmocka_unit_test(blur_and_noise_reach_their_share_of_images),
        cmocka_unit_test(a_sample_does_not_depend_on_the_pass_that_it_falls_in),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
