/* Models that went through ONNX, on each device and in 16 bits. tests/cli has the comparisons with
 * ONNX Runtime. */
#include "support/devices.h"
#include "support/models.h"
#include "support/pictures.h"

#include <kiln/export.h>
#include <math.h>

enum { IMAGES = 3 };

static const kiln_detect_options all = {.overlap = 1, .unclipped = true};

static kiln_model *random_detector(void)
{
    return test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
}

static kiln_model *through_onnx(kiln_model *model)
{
    kiln_error err;
    kiln_model *again;
    const kiln_path path = test_scratch("model.onnx");
    assert_ok(kiln_model_export(model, path.text, nullptr, &err));
    assert_ok(kiln_model_load(path.text, nullptr, &again, &err));
    return again;
}

/* In pixels, with a score's difference counted a hundredfold. */
static float distance_to_nearest(const kiln_detection *a, kiln_detections others)
{
    float nearest = INFINITY;
    for (const kiln_detection *b = others.items; b < others.items + others.count; b++)
        if (a->class_id == b->class_id)
            nearest = fminf(nearest, fabsf(a->left - b->left) + fabsf(a->top - b->top) +
                                         fabsf(a->width - b->width) + fabsf(a->height - b->height) +
                                         100 * fabsf(a->score - b->score));
    return nearest;
}

static void an_export_detects_as_its_source_does(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_model *source = random_detector(), *again = through_onnx(source);
    kiln_image images[IMAGES];
    for (int i = 0; i < IMAGES; i++)
        images[i] = test_picture(20 + 9 * i, 50 - 7 * i, i);
    kiln_detector *trusted, *tried;
    kiln_detections expected[IMAGES], found[IMAGES];
    assert_ok(kiln_detector_create(source, devices->at[0], nullptr, &trusted, &err));
    assert_ok(kiln_detect(trusted, images, IMAGES, &all, expected, &err));
    for (int d = 0; d < devices->count; d++) {
        assert_ok(
            kiln_detector_create(again, devices->at[d], &(kiln_run_options){2}, &tried, &err));
        assert_ok(kiln_detect(tried, images, IMAGES, &all, found, &err));
        const float tolerance = devices->at[d]->backend->narrows ? 0.5f : 2e-3f;
        for (int i = 0; i < IMAGES; i++) {
            assert_true(found[i].count > 0 && found[i].count == expected[i].count);
            for (int b = 0; b < found[i].count; b++)
                assert_true(distance_to_nearest(&found[i].items[b], expected[i]) < tolerance);
        }
        kiln_detector_free(tried);
    }
    kiln_detector_free(trusted);
    for (int i = 0; i < IMAGES; i++)
        kiln_image_free(&images[i]);
    kiln_model_free(source);
    kiln_model_free(again);
}

static void what_cannot_be_written_is_refused(void **)
{
    kiln_error err;
    const kiln_path path = test_scratch("refused.onnx");
    kiln_model *bare =
        test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_NONE});
    kiln_model *source = random_detector(), *again = through_onnx(source);
    const kiln_export_options wrong = {.nms = &(kiln_detect_options){.overlap = 2}};
    assert_fails(kiln_model_export(bare, path.text, nullptr, &err), KILN_INVALID,
                 "without weights");
    assert_fails(kiln_model_export(source, path.text, &wrong, &err), KILN_INVALID, "overlap");
    assert_false(kiln_is_file(path.text));
    assert_fails(kiln_model_save(again, test_scratch("saved").text, &err), KILN_UNSUPPORTED,
                 "no cfg");
    kiln_model_free(bare);
    kiln_model_free(source);
    kiln_model_free(again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_export_detects_as_its_source_does),
        cmocka_unit_test(what_cannot_be_written_is_refused),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
