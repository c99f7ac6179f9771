/* Whole models on every device, against what Darknet makes of them. */
#include "support/models.h"

#include "base/text.h"
#include "formats/npy.h"

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <kiln/detect.h>
#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Darknet's own results are up to 6e-6 and 4e-5 from those in double precision. */
static const double tiny_tolerance = 2e-5, pretrained_tolerance = 1e-4;

static const kiln_run_options in_f32 = {.precision = KILN_PRECISION_F32};
static const kiln_run_options in_f16 = {.precision = KILN_PRECISION_F16};
static const char *const detectors[] = {"yolo-fastest-1.1", "yoloface-500k-v2", "yolo-lite-voc"};

static kiln_model *load(const char *cfg, kiln_model_options options)
{
    kiln_error err;
    kiln_model *model;
    assert_ok(kiln_model_load(cfg, &options, &model, &err));
    return model;
}

static kiln_model *load_pretrained(const char *name)
{
    return load(test_data("models/%s/%s.cfg", name, name).text, (kiln_model_options){});
}

static kiln_array read_array(const char *path)
{
    kiln_error err;
    kiln_array array;
    assert_ok(kiln_npy_read(path, &array, &err));
    return array;
}

static kiln_image read_image(const char *name)
{
    kiln_error err;
    kiln_image image;
    assert_ok(kiln_image_read(test_data("%s", name).text, &image, &err));
    return image;
}

static json_t *read_json(const char *path)
{
    json_t *document = json_load_file(path, 0, nullptr);
    assert_that(document, "cannot read %s", path);
    return document;
}

/* The pixels over 255, as CHW. */
static kiln_array input_of(const char *name)
{
    kiln_image image = read_image(name);
    const int pixels = image.width * image.height;
    kiln_array input = {KILN_SHAPE(3, image.height, image.width),
                        malloc(3 * sizeof(float) * pixels)};
    for (int channel = 0; channel < 3; channel++)
        for (int i = 0; i < pixels; i++)
            input.values[channel * pixels + i] = (float)image.pixels[3 * i + channel] / 255;
    kiln_image_free(&image);
    return input;
}

static glob_t find(kiln_path pattern)
{
    glob_t found;
    assert_that(glob(pattern.text, 0, nullptr, &found) == 0, "nothing matches %s", pattern.text);
    return found;
}

static void expect_layer(kiln_model *model, kiln_device *device, const kiln_array *input, int layer,
                         const char *path, double tolerance)
{
    kiln_error err;
    kiln_array got, wanted = read_array(path);
    assert_ok(kiln_model_run(model, device, &in_f32, input, layer, &got, &err));
    if (wanted.shape.rank == 1) wanted.shape = KILN_SHAPE(wanted.shape.dims[0], 1, 1);
    assert_that(kiln_shape_equal(&got.shape, &wanted.shape), "%s: %s, not %s", path,
                kiln_shape_print(&got.shape).text, kiln_shape_print(&wanted.shape).text);
    for (int64_t i = 0; i < kiln_shape_count(&got.shape); i++)
        assert_that(fabsf(got.values[i] - wanted.values[i]) <= tolerance,
                    "%s: element %lld is %.9g, not %.9g", path, (long long)i, got.values[i],
                    wanted.values[i]);
    kiln_array_free(&got);
    kiln_array_free(&wanted);
}

static void every_layer_of_the_tiny_cases(void **state)
{
    glob_t cases = find(test_data("expected/tiny/*/"));
    assert_int_equal(cases.gl_pathc, 21);
    for (size_t i = 0; i < cases.gl_pathc; i++) {
        const char *name = strstr(cases.gl_pathv[i], "expected/tiny/");
        kiln_model *model = load(test_data("%snet.cfg", name).text, (kiln_model_options){});
        kiln_array input = read_array(test_data("%sinput.npy", name).text);
        glob_t layers = find(test_data("%slayers/*.npy", name));
        for (int layer = 0; layer < (int)layers.gl_pathc; layer++)
            expect_layer(model, *state, &input, layer, layers.gl_pathv[layer], tiny_tolerance);
        expect_layer(model, *state, &input, -1, test_data("%soutput.npy", name).text,
                     tiny_tolerance);
        globfree(&layers);
        kiln_array_free(&input);
        kiln_model_free(model);
    }
    globfree(&cases);
}

static void expect_heads(kiln_device *device, const char *name)
{
    char image[128];
    kiln_format(image, sizeof image, "expected/%s/exact.png", name);
    kiln_model *model = load_pretrained(name);
    kiln_array input = input_of(image);
    glob_t arrays = find(test_data("expected/%s/exact.layer*.npy", name));
    for (size_t i = 0; i < arrays.gl_pathc; i++) {
        const char *path = arrays.gl_pathv[i];
        const int layer = (int)strtol(kiln_path_name(path) + strlen("exact.layer"), nullptr, 10);
        expect_layer(model, device, &input, layer, path, pretrained_tolerance);
    }
    globfree(&arrays);
    kiln_array_free(&input);
    kiln_model_free(model);
}

static void the_heads_of_pretrained_models(void **state)
{
    for (int i = 0; i < KILN_LENGTH(detectors); i++)
        expect_heads(*state, detectors[i]);
    expect_heads(*state, "mnist-lenet");
}

static void the_probabilities_of_digits(void **state)
{
    kiln_model *model = load_pretrained("mnist-lenet");
    json_t *document = read_json(test_data("expected/mnist-lenet/digits.json").text);
    for (size_t digit = 0; digit < 10; digit++) {
        const json_t *result = json_array_get(json_object_get(document, "results"), digit);
        kiln_error err;
        kiln_array got, input = input_of(json_string_value(json_object_get(result, "image")));
        assert_ok(kiln_model_run(model, *state, &in_f32, &input, -1, &got, &err));
        const json_t *wanted = json_object_get(result, "probabilities");
        for (size_t c = 0; c < 10; c++)
            assert_true(fabs(got.values[c] - json_number_value(json_array_get(wanted, c))) <=
                        pretrained_tolerance);
        kiln_array_free(&got);
        kiln_array_free(&input);
    }
    json_decref(document);
    kiln_model_free(model);
}

typedef struct objects {
    kiln_detection items[1024];
    int count;
} objects;

/* How far two results for one box may be apart: in score, and as a part of the box's size. */
typedef struct closeness {
    float score, box;
} closeness;

static const closeness same_pixels = {1e-4f, 1e-4f};
/* Darknet's JPEG decoder is not ours. */
static const closeness other_decoder = {0.01f, 0.01f};
static const closeness half_precision = {0.02f, 0.02f};

static objects detect(kiln_detector *detector, const kiln_image *image, kiln_detect_options options)
{
    kiln_error err;
    kiln_detections found;
    assert_ok(kiln_detect(detector, image, 1, &options, &found, &err));
    objects out = {.count = found.count};
    assert_in_range(found.count, 0, KILN_LENGTH(out.items));
    for (int i = 0; i < found.count; i++)
        out.items[i] = found.items[i];
    return out;
}

static kiln_detector *detector_of(kiln_model *model, kiln_device *device,
                                  const kiln_run_options *options)
{
    kiln_error err;
    kiln_detector *detector;
    assert_ok(kiln_detector_create(model, device, options, &detector, &err));
    return detector;
}

/* Darknet's boxes are centred and not clipped. */
static objects objects_of(const json_t *list, const kiln_image *image)
{
    objects out = {.count = (int)json_array_size(list)};
    assert_in_range(out.count, 0, KILN_LENGTH(out.items));
    for (int i = 0; i < out.count; i++) {
        int class_id;
        double score, x, y, w, h;
        assert_int_equal(json_unpack(json_array_get(list, i), "{s:i, s:F, s:{s:F, s:F, s:F, s:F}}",
                                     "class_id", &class_id, "score", &score, "box", "cx", &x, "cy",
                                     &y, "w", &w, "h", &h),
                         0);
        const double left = fmax(x - w / 2, 0), right = fmin(x + w / 2, image->width);
        const double top = fmax(y - h / 2, 0), bottom = fmin(y + h / 2, image->height);
        out.items[i] = (kiln_detection){(float)left,           (float)top,   (float)(right - left),
                                        (float)(bottom - top), (float)score, class_id};
    }
    return out;
}

static bool is_among(const kiln_detection *a, const objects *others, closeness within)
{
    const float dx = within.box * a->width, dy = within.box * a->height;
    for (const kiln_detection *b = others->items; b < others->items + others->count; b++)
        if (a->class_id == b->class_id && fabsf(a->score - b->score) <= within.score &&
            fabsf(a->left - b->left) <= dx && fabsf(a->width - b->width) <= dx &&
            fabsf(a->top - b->top) <= dy && fabsf(a->height - b->height) <= dy)
            return true;
    return false;
}

/* Only an object whose score is that close to the threshold may be missing. */
static void expect_among(const objects *these, const objects *others, closeness within,
                         const char *what, const char *fault)
{
    for (const kiln_detection *a = these->items; a < these->items + these->count; a++)
        assert_that(a->score <= kiln_detect_defaults().threshold + within.score ||
                        is_among(a, others, within),
                    "%s: class %d with score %g at %g,%g %gx%g is %s", what, a->class_id, a->score,
                    a->left, a->top, a->width, a->height, fault);
}

/* Where two boxes for one object all but tie, the least change decides which is kept. So each
 * wanted box must be there before suppression, and a rival with its score may stand in for it. */
static objects expect_found(kiln_detector *detector, const kiln_image *image, const objects *wanted,
                            closeness within, const char *what)
{
    kiln_detect_options options = kiln_detect_defaults();
    const objects found = detect(detector, image, options);
    options.overlap = 1;
    const objects candidates = detect(detector, image, options);
    expect_among(wanted, &candidates, within, what, "missing");
    const closeness rival = {within.score, 0.5f};
    expect_among(wanted, &found, rival, what, "suppressed");
    expect_among(&found, wanted, rival, what, "not expected");
    return found;
}

static void expect_same_in_f16(kiln_model *model, kiln_device *device, const kiln_image *image,
                               const objects *wanted, const char *what)
{
    if (strcmp(kiln_device_describe(device).id, "cpu") == 0) return;
    kiln_detector *detector = detector_of(model, device, &in_f16);
    expect_found(detector, image, wanted, half_precision, what);
    kiln_detector_free(detector);
}

static void expect_objects(kiln_model *model, kiln_device *device, const char *path)
{
    json_t *document = read_json(path);
    const char *name = json_string_value(json_object_get(document, "image"));
    kiln_image image = read_image(name);
    const objects wanted = objects_of(json_object_get(document, "detections"), &image);
    kiln_detector *detector = detector_of(model, device, &in_f32);
    const bool lossless = kiln_has_extension(name, ".png");
    const objects found =
        expect_found(detector, &image, &wanted, lossless ? same_pixels : other_decoder, path);
    if (lossless) assert_int_equal(found.count, wanted.count);
    expect_same_in_f16(model, device, &image, &found, path);
    kiln_detector_free(detector);
    kiln_image_free(&image);
    json_decref(document);
}

static void the_objects_that_pretrained_models_find(void **state)
{
    for (int i = 0; i < KILN_LENGTH(detectors); i++) {
        kiln_model *model = load_pretrained(detectors[i]);
        glob_t results = find(test_data("expected/%s/*.json", detectors[i]));
        assert_int_equal(results.gl_pathc, 7);
        for (size_t r = 0; r < results.gl_pathc; r++)
            expect_objects(model, *state, results.gl_pathv[r]);
        globfree(&results);
        kiln_model_free(model);
    }
}

static kiln_path unpack(const char *packed)
{
    const kiln_path path = test_scratch("unpacked");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, path.text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    char *const arguments[] = {"xz", "--decompress", "--stdout", (char *)packed, nullptr};
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, "xz", &actions, nullptr, arguments, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_that(status == 0, "xz could not unpack %s", packed);
    return path;
}

static void yolov4_tiny_scores_as_in_darknet(void **state)
{
    const double darknets_map50 = 0.871513; /* expected/yolov4-tiny-bccd/map-test.txt */
    const char *stem = "models/yolov4-tiny-bccd/yolov4-tiny-bccd";
    const kiln_path weights = unpack(test_data("%s.weights.xz", stem).text);
    kiln_model *model = load(test_data("%s.cfg", stem).text, (kiln_model_options){weights.text});
    kiln_detector *detector = detector_of(model, *state, &in_f32);
    kiln_error err;
    kiln_dataset *dataset;
    kiln_score score;
    assert_ok(
        kiln_dataset_open(test_data("datasets/bccd/bccd.data").text, nullptr, &dataset, &err));
    assert_ok(kiln_evaluate(detector, dataset, KILN_TEST, &score, &err));
    assert_that(fabs(score.map50 - darknets_map50) < 0.002, "mAP@0.5 is %g", score.map50);

    kiln_image image;
    const char *path = kiln_dataset_samples(dataset, KILN_TEST, &(size_t){})->path;
    assert_ok(kiln_image_read(path, &image, &err));
    const objects found = detect(detector, &image, kiln_detect_defaults());
    expect_same_in_f16(model, *state, &image, &found, path);
    kiln_image_free(&image);
    kiln_score_free(&score);
    kiln_dataset_free(dataset);
    kiln_detector_free(detector);
    kiln_model_free(model);
}

/* Benchmarks run on these weights, and must meet neither overflow nor maps of zeros. */
static void random_weights_keep_deep_networks_in_range(void **state)
{
    static const char *const names[] = {"resnet101", "efficientnet_b0", "yolov4-csp-s-mish"};
    float pixels[3 * 32 * 32];
    for (int i = 0; i < KILN_LENGTH(pixels); i++)
        pixels[i] = (float)(i % 7) / 6;
    for (int i = 0; i < KILN_LENGTH(names); i++) {
        const kiln_model_options options = {
            .policy = KILN_WEIGHTS_OPTIONAL, .width = 32, .height = 32};
        kiln_model *model = load(test_data("cfg/%s.cfg", names[i]).text, options);
        int last_sum = model->info.layers - 1;
        while (strcmp(model->layers[last_sum].kind, "shortcut") != 0)
            last_sum--;
        kiln_error err;
        kiln_array got, input = {KILN_SHAPE(3, 32, 32), pixels};
        assert_ok(kiln_model_run(model, *state, &(kiln_run_options){.tuning = KILN_TUNE_NEVER},
                                 &input, last_sum, &got, &err));
        double squares = 0;
        for (int64_t e = 0; e < kiln_shape_count(&got.shape); e++)
            squares += (double)got.values[e] * got.values[e];
        const double size = sqrt(squares / (double)kiln_shape_count(&got.shape));
        assert_that(size > 0.1 && size < 100, "%s: values of about %g", names[i], size);
        kiln_array_free(&got);
        kiln_model_free(model);
    }
}

int main(void)
{
    if (!test_has_data()) return TEST_SKIPPED;
    kiln_device_info devices[8];
    const int count = kiln_device_list(devices, KILN_LENGTH(devices), nullptr);
    int failures = 0;
    for (int i = 0; i < count; i++) {
        kiln_error err;
        kiln_device *device;
        assert_ok(kiln_device_open(devices[i].id, 0, &device, &err));
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(every_layer_of_the_tiny_cases, device),
            cmocka_unit_test_prestate(the_heads_of_pretrained_models, device),
            cmocka_unit_test_prestate(the_probabilities_of_digits, device),
            cmocka_unit_test_prestate(the_objects_that_pretrained_models_find, device),
            cmocka_unit_test_prestate(yolov4_tiny_scores_as_in_darknet, device),
            cmocka_unit_test_prestate(random_weights_keep_deep_networks_in_range, device),
        };
        print_message("On %s:\n", devices[i].id);
        failures += cmocka_run_group_tests_name(devices[i].id, tests, nullptr, nullptr);
        kiln_device_free(device);
    }
    return failures != 0;
}
