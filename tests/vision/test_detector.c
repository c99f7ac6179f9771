/* The detector's batches, its fall-back from 16 bits, and its refusal of damaged weights. */
#include "support/devices.h"
#include "support/models.h"
#include "support/pictures.h"

#include <kiln/detect.h>
#include <math.h>

enum { IMAGES = 5 };

static const kiln_detect_options nearly_all = {.threshold = 0.01f, .overlap = 1};

static kiln_model *random_model(void)
{
    kiln_model *model =
        test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
    test_scale_param(model, "0.variance", 0, 1);
    test_scale_param(model, "5.variance", 0, 1);
    return model;
}

/* Makes the first layer's output far too large for f16, and the layers after it undo that. */
static void inflate(kiln_model *model)
{
    test_scale_param(model, "0.gamma", 0x1p22, 0);
    test_scale_param(model, "2.filters", 0x1p-22, 0);
    test_scale_param(model, "5.filters", 0x1p-22, 0);
}

static kiln_detector *detector_for(kiln_model *model, kiln_device *device, int batch,
                                   kiln_precision precision)
{
    kiln_error err;
    kiln_detector *detector;
    assert_ok(kiln_detector_create(model, device, &(kiln_run_options){batch, precision}, &detector,
                                   &err));
    return detector;
}

static bool is_among(const kiln_detection *a, kiln_detections all)
{
    for (const kiln_detection *b = all.items; b < all.items + all.count; b++)
        if (a->class_id == b->class_id && fabsf(a->score - b->score) < 1e-5f &&
            fabsf(a->left - b->left) + fabsf(a->top - b->top) + fabsf(a->width - b->width) +
                    fabsf(a->height - b->height) <
                1e-3f)
            return true;
    return false;
}

static void check_agreement(kiln_detector *tried, kiln_detector *trusted)
{
    kiln_error err;
    kiln_image images[IMAGES];
    kiln_detections got[IMAGES], expected;
    for (int i = 0; i < IMAGES; i++)
        images[i] = test_picture(20 + 9 * i, 50 - 7 * i, i);
    assert_ok(kiln_detect(tried, images, IMAGES, &nearly_all, got, &err));
    for (int i = 0; i < IMAGES; i++) {
        assert_ok(kiln_detect(trusted, &images[i], 1, &nearly_all, &expected, &err));
        assert_true(expected.count > 10);
        assert_int_equal(got[i].count, expected.count);
        for (int j = 0; j < got[i].count; j++)
            assert_true(is_among(&got[i].items[j], expected));
        kiln_image_free(&images[i]);
    }
}

static void batches_give_each_images_own_boxes_from_the_newest_weights(void **state)
{
    const test_devices *devices = *state;
    kiln_model *model = random_model();
    for (int d = 0; d < devices->count; d++) {
        kiln_detector *batched = detector_for(model, devices->at[d], 3, KILN_PRECISION_F32);
        for (int change = 0; change < 2; change++) {
            kiln_detector *fresh = detector_for(model, devices->at[0], 1, KILN_PRECISION_F32);
            check_agreement(batched, fresh);
            kiln_detector_free(fresh);
            test_scale_param(model, "0.gamma", -1, 0);
            test_scale_param(model, "6.filters", -1, 0);
        }
        kiln_detector_free(batched);
    }
    kiln_model_free(model);
}

static void an_overflow_in_f16_gives_the_boxes_of_f32(void **state)
{
    const test_devices *devices = *state;
    kiln_model *model = random_model();
    inflate(model);
    kiln_detector *wide = detector_for(model, devices->at[0], 1, KILN_PRECISION_F32);
    for (int d = 1; d < devices->count; d++) {
        kiln_detector *narrow = detector_for(model, devices->at[d], 2, KILN_PRECISION_F16);
        check_agreement(narrow, wide);
        kiln_detector_free(narrow);
    }
    kiln_detector_free(wide);
    kiln_model_free(model);
}

static void an_overflow_in_f16_gives_the_raw_output_of_f32(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    float values[3 * 8 * 16];
    for (int i = 0; i < KILN_LENGTH(values); i++)
        values[i] = sinf((float)i);
    const kiln_array input = {KILN_SHAPE(3, 8, 16), values};
    kiln_model *model = random_model();
    inflate(model);
    kiln_array got, expected;
    assert_ok(kiln_model_run(model, devices->at[0], nullptr, &input, -1, &expected, &err));
    for (int d = 1; d < devices->count; d++) {
        assert_ok(kiln_model_run(model, devices->at[d], nullptr, &input, -1, &got, &err));
        for (int64_t i = 0; i < kiln_shape_count(&expected.shape); i++)
            assert_true(fabsf(got.values[i] - expected.values[i]) < 1e-5f);
        kiln_array_free(&got);
    }
    kiln_array_free(&expected);
    kiln_model_free(model);
}

static void weights_that_are_not_numbers_give_no_boxes(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_model *model = random_model();
    test_scale_param(model, "0.filters", NAN, 0);
    kiln_image image = test_picture(30, 20, 1);
    for (int d = 0; d < devices->count; d++) {
        kiln_detections found;
        kiln_detector *detector = detector_for(model, devices->at[d], 1, KILN_PRECISION_AUTO);
        assert_fails(kiln_detect(detector, &image, 1, nullptr, &found, &err), KILN_NOT_FINITE,
                     "damaged or diverged");
        kiln_detector_free(detector);
    }
    kiln_image_free(&image);
    kiln_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_give_each_images_own_boxes_from_the_newest_weights),
        cmocka_unit_test(an_overflow_in_f16_gives_the_boxes_of_f32),
        cmocka_unit_test(an_overflow_in_f16_gives_the_raw_output_of_f32),
        cmocka_unit_test(weights_that_are_not_numbers_give_no_boxes),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
