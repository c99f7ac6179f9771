/* The classifier's preprocessing, batches, ranking, and fall-back from 16 bits. */
#include "support/devices.h"
#include "support/models.h"
#include "support/pictures.h"

#include <kiln/classify.h>
#include <math.h>
#include <stdlib.h>

enum { IMAGES = 5, CLASSES = 7, SIDE = 4, VALUES = 3 * SIDE * SIDE };

static const char classifier_cfg[] = "[net]\nwidth=8\nheight=8\nchannels=3\n"
                                     "[convolutional]\nfilters=8\nsize=3\npad=1\nactivation=leaky\n"
                                     "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
                                     "[avgpool]\n[softmax]\n";

/* Its scores are its input, a plane for each colour. */
static const char window_cfg[] = "[net]\nwidth=4\nheight=4\nchannels=3\n"
                                 "[connected]\noutput=48\nactivation=linear\n";

static kiln_model *random_model(const char *cfg)
{
    return test_model(cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
}

static kiln_classifier *classifier_for(kiln_model *model, kiln_device *device, int batch,
                                       kiln_precision precision)
{
    kiln_error err;
    kiln_classifier *classifier;
    assert_ok(kiln_classifier_create(model, device, &(kiln_run_options){batch, precision},
                                     &classifier, &err));
    return classifier;
}

static void score(kiln_model *model, kiln_device *device, const kiln_image *image, float *scores)
{
    kiln_error err;
    kiln_classifier *classifier = classifier_for(model, device, 1, KILN_PRECISION_F32);
    assert_ok(kiln_score_classes(classifier, image, 1, scores, &err));
    kiln_classifier_free(classifier);
}

static void see_input(kiln_device *device, kiln_preprocessing how, const kiln_image *image,
                      float seen[3][SIDE][SIDE])
{
    kiln_model *model = random_model(window_cfg);
    const kiln_view filters = test_param_view(model, "0.filters");
    for (int i = 0; i < VALUES * VALUES; i++) /* filters are stored channels last */
        kiln_store(&filters, i, i / VALUES == i % 3 * SIDE * SIDE + i % VALUES / 3);
    test_scale_param(model, "0.bias", 0, 0);
    assert_int_equal(model->preprocessing.fit, KILN_CENTRE_CROP);
    model->preprocessing = how;
    score(model, device, image, &seen[0][0][0]);
    kiln_model_free(model);
}

/* Red is twice the column, green twice the row, and blue is in stripes. */
static kiln_image ramps(int width, int height)
{
    const kiln_image image = test_picture(width, height, 0);
    uint8_t *pixel = image.pixels;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            *pixel++ = (uint8_t)(2 * x);
            *pixel++ = (uint8_t)(2 * y);
            *pixel++ = x % 2 ? 255 : 0;
        }
    return image;
}

static void darknet_crops_the_centre_of_an_image_with_aligned_corners(void **state)
{
    const test_devices *devices = *state;
    kiln_image image = ramps(71, 40); /* becomes 7x4, of which columns 1 to 4 stay */
    for (int d = 0; d < devices->count; d++) {
        float seen[3][SIDE][SIDE];
        see_input(devices->at[d], (kiln_preprocessing){KILN_CENTRE_CROP}, &image, seen);
        for (int i = 0; i < SIDE; i++) {
            assert_float_equal(seen[0][2][i] * 255, 2 * (i + 1) * 70 / 6.0, 1e-3);
            assert_float_equal(seen[1][i][2] * 255, 2 * i * 39 / 3.0, 1e-3);
        }
    }
    kiln_image_free(&image);
}

static void torchvision_crops_smooths_and_normalises(void **state)
{
    const test_devices *devices = *state;
    kiln_image image = ramps(99, 72); /* becomes 11x8, of which columns 4 to 7 stay */
    for (int d = 0; d < devices->count; d++)
        for (kiln_resampling kind = KILN_EDGE_BILINEAR; kind <= KILN_SMOOTH_BICUBIC; kind++) {
            const kiln_preprocessing how = {
                KILN_CENTRE_CROP, 8, kind, {0.1f, 0.2f, 0.5f}, {0.5f, 0.25f, 0.5f}};
            float seen[3][SIDE][SIDE];
            see_input(devices->at[d], how, &image, seen);
            for (int i = 0; i < SIDE; i++) {
                assert_float_equal(seen[0][1][i], (2 * (9 * (i + 4) + 4) / 255.0 - 0.1) / 0.5,
                                   1e-5);
                assert_float_equal(seen[1][i][1], (2 * (9 * (i + 2) + 4) / 255.0 - 0.2) / 0.25,
                                   1e-5);
                assert_float_equal(fabsf(seen[2][0][i]), kind == KILN_EDGE_BILINEAR, 0.02);
            }
        }
    kiln_image_free(&image);
}

static void an_image_of_one_colour_keeps_it_at_any_shape(void **state)
{
    const test_devices *devices = *state;
    static const int sizes[][2] = {{1, 1}, {9000, 1}, {2, 70000}, {2600, 30}};
    for (int s = 0; s < KILN_LENGTH(sizes); s++) {
        kiln_image image = test_picture(sizes[s][0], sizes[s][1], 0);
        memset(image.pixels, 51, (size_t)3 * image.width * image.height);
        for (int round = 0; round < 8 * devices->count; round++) {
            const kiln_preprocessing how = {round % 2 ? KILN_STRETCH : KILN_CENTRE_CROP, 32768,
                                            round / 2 % 4};
            float seen[3][SIDE][SIDE];
            see_input(devices->at[round / 8], how, &image, seen);
            for (int i = 0; i < VALUES; i++)
                assert_true(fabs(seen[i % 3][i / 3 % SIDE][i / 3 / SIDE] - 0.2) < 1e-4);
        }
        kiln_image_free(&image);
    }
}

static void check_ranking(kiln_model *model, kiln_classifier *tried, kiln_device *trusted, int top,
                          double tolerance)
{
    kiln_error err;
    kiln_image images[IMAGES];
    kiln_guess guesses[IMAGES * CLASSES];
    for (int i = 0; i < IMAGES; i++)
        images[i] = test_picture(20 + 9 * i, 50 - 7 * i, i);
    assert_ok(kiln_classify(tried, images, IMAGES, top, guesses, &err));
    const kiln_guess *guess = guesses;
    for (int i = 0; i < IMAGES; i++) {
        float scores[CLASSES];
        score(model, trusted, &images[i], scores);
        for (int rank = 0; rank < top; rank++, guess++) {
            assert_true(fabsf(guess->score - scores[guess->class_id]) <= tolerance * guess->score);
            for (int c = 0; c < CLASSES; c++)
                assert_true(scores[c] <= guess->score * (1 + tolerance));
            scores[guess->class_id] = -1;
        }
        kiln_image_free(&images[i]);
    }
}

static void batches_give_each_images_best_classes_in_order(void **state)
{
    const test_devices *devices = *state;
    kiln_model *model = random_model(classifier_cfg);
    for (int d = 0; d < devices->count; d++) {
        kiln_classifier *batched = classifier_for(model, devices->at[d], 3, KILN_PRECISION_F32);
        for (int top = 1; top <= CLASSES; top += 3)
            check_ranking(model, batched, devices->at[0], top, 1e-5);
        kiln_classifier_free(batched);
    }
    kiln_model_free(model);
}

static void improbable_classes_keep_their_order_in_f16(void **state)
{
    const test_devices *devices = *state;
    for (int logits = 0; logits < 2; logits++) {
        kiln_model *model = random_model(
            test_replace(classifier_cfg, "[softmax]\n", logits ? "" : "[softmax]\n").text);
        model->gives_logits = logits;
        const kiln_view bias = test_param_view(model, "1.bias");
        for (int c = 0; c < CLASSES; c++)
            kiln_store(&bias, c, 5 * (3 * c % CLASSES) - 15);
        kiln_params_changed(&model->params, nullptr);
        for (int d = 1; d < devices->count; d++) {
            kiln_classifier *narrow = classifier_for(model, devices->at[d], 2, KILN_PRECISION_F16);
            check_ranking(model, narrow, devices->at[0], CLASSES, 0.05);
            kiln_classifier_free(narrow);
        }
        kiln_model_free(model);
    }
}

static void an_overflow_in_f16_gives_the_scores_of_f32(void **state)
{
    const test_devices *devices = *state;
    kiln_model *model = random_model(classifier_cfg);
    test_scale_param(model, "0.filters", 0x1p22, 0);
    test_scale_param(model, "1.filters", 0x1p-22, 0);
    for (int d = 1; d < devices->count; d++) {
        kiln_classifier *narrow = classifier_for(model, devices->at[d], 2, KILN_PRECISION_F16);
        check_ranking(model, narrow, devices->at[0], CLASSES, 1e-5);
        kiln_classifier_free(narrow);
    }
    kiln_model_free(model);
}

static void wrong_models_and_requests_are_refused(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_classifier *classifier;
    kiln_model *model = random_model(test_detector_cfg);
    assert_fails(kiln_classifier_create(model, devices->at[0], nullptr, &classifier, &err),
                 KILN_INVALID, "it is a detector");
    kiln_model_free(model);

    model = random_model(classifier_cfg);
    test_scale_param(model, "0.filters", NAN, 0);
    kiln_image image = test_picture(30, 20, 1);
    for (int d = 0; d < devices->count; d++) {
        kiln_guess guess;
        classifier = classifier_for(model, devices->at[d], 1, KILN_PRECISION_AUTO);
        assert_fails(kiln_classify(classifier, &image, 1, CLASSES + 1, &guess, &err), KILN_INVALID,
                     "best 8 of the model's 7");
        assert_fails(kiln_classify(classifier, &image, 1, 1, &guess, &err), KILN_NOT_FINITE,
                     "damaged or diverged");
        kiln_classifier_free(classifier);
    }
    kiln_image_free(&image);
    kiln_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(darknet_crops_the_centre_of_an_image_with_aligned_corners),
        cmocka_unit_test(torchvision_crops_smooths_and_normalises),
        cmocka_unit_test(an_image_of_one_colour_keeps_it_at_any_shape),
        cmocka_unit_test(batches_give_each_images_best_classes_in_order),
        cmocka_unit_test(improbable_classes_keep_their_order_in_f16),
        cmocka_unit_test(an_overflow_in_f16_gives_the_scores_of_f32),
        cmocka_unit_test(wrong_models_and_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
