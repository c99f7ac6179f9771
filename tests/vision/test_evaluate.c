/* A small random model is judged on labels made from its own detections. */
#include "base/text.h"
#include "support/pictures.h"

#include <kiln/detect.h>

enum { IMAGES = 5, BATCH = 2 };

static kiln_error err;
static kiln_model *model;
static kiln_device *device;
static kiln_detector *detector;

/* Labels every box that evaluation will see, so a mix-up of images or a lost box costs score. */
static void write_sample(int index)
{
    char name[32];
    kiln_format(name, sizeof name, "set/valid/%d.png", index);
    kiln_image image;
    assert_ok(
        kiln_image_read(test_write_picture(name, 40 + 30 * index, 90, index).text, &image, &err));
    kiln_detect_options options = kiln_detect_defaults();
    options.threshold = 0.001f;
    kiln_detections found;
    assert_ok(kiln_detect(detector, &image, 1, &options, &found, &err));
    assert_true(found.count > 0);
    FILE *file = fopen(test_scratch("set/valid/%d.txt", index).text, "w");
    assert_that(file, "cannot open a scratch file");
    for (const kiln_detection *box = found.items; box < found.items + found.count; box++)
        fprintf(file, "%d %f %f %f %f\n", box->class_id, (box->left + box->width / 2) / image.width,
                (box->top + box->height / 2) / image.height, box->width / image.width,
                box->height / image.height);
    fclose(file);
    kiln_image_free(&image);
}

static int set_up(void **)
{
    const kiln_path cfg =
        test_write("net.cfg", "[net]\nwidth=32\nheight=32\nchannels=3\n"
                              "[maxpool]\nsize=16\nstride=16\n"
                              "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
                              "[yolo]\nmask=0\nanchors=8,8\nclasses=2\nnum=1\n");
    assert_ok(kiln_model_load(cfg.text, &(kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL},
                              &model, &err));
    assert_ok(kiln_device_open("cpu", 2, &device, &err));
    assert_ok(
        kiln_detector_create(model, device, &(kiln_run_options){.batch = BATCH}, &detector, &err));
    for (int i = 0; i < IMAGES; i++)
        write_sample(i);
    return 0;
}

static int tear_down(void **)
{
    kiln_detector_free(detector);
    kiln_device_free(device);
    kiln_model_free(model);
    return 0;
}

static kiln_dataset *open_with_names(const char *names)
{
    test_write("set/classes.txt", names);
    kiln_dataset *dataset;
    assert_ok(kiln_dataset_open(test_scratch("set").text, nullptr, &dataset, &err));
    return dataset;
}

static void own_detections_score_in_full(void **)
{
    kiln_dataset *dataset = open_with_names("a\nb\n");
    kiln_score score;
    assert_ok(kiln_evaluate(detector, dataset, KILN_VALID, &score, &err));
    assert_int_equal(score.images, IMAGES);
    assert_that(score.map50_95 == 1, "the score is %g", score.map50_95);
    kiln_score_free(&score);
    kiln_dataset_free(dataset);
}

static void failures_name_the_cause(void **)
{
    kiln_score score;
    kiln_dataset *dataset = open_with_names("a\nb\nc\n");
    assert_fails(kiln_evaluate(detector, dataset, KILN_VALID, &score, &err), KILN_BAD_FILE,
                 "the model has 2 classes, but the data set has 3");
    kiln_dataset_free(dataset);

    dataset = open_with_names("a\nb\n");
    assert_fails(kiln_evaluate(detector, dataset, KILN_TEST, &score, &err), KILN_BAD_FILE,
                 "has no test split");
    test_write("set/valid/3.png", "");
    assert_fails(kiln_evaluate(detector, dataset, KILN_VALID, &score, &err), KILN_BAD_FILE,
                 "3.png: the file is empty");
    write_sample(3);
    kiln_dataset_free(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(own_detections_score_in_full),
                                       cmocka_unit_test(failures_name_the_cause)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
