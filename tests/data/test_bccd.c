/* A real data set, against the counts that come with it. */
#include "support/check.h"

#include <kiln/dataset.h>

static const size_t images[KILN_SPLITS] = {205, 87, 72}, boxes[KILN_SPLITS] = {2804, 1137, 945};

static void opens_by_file_and_by_folder(void **)
{
    kiln_error err;
    const char *const paths[] = {"datasets/bccd/bccd.data", "datasets/bccd/"};
    for (int i = 0; i < KILN_LENGTH(paths); i++) {
        kiln_dataset *dataset;
        assert_ok(kiln_dataset_open(test_data("%s", paths[i]).text, nullptr, &dataset, &err));
        assert_int_equal(kiln_dataset_classes(dataset), 3);
        assert_string_equal(kiln_dataset_names(dataset)[2], "Platelets");
        for (kiln_split split = 0; split < KILN_SPLITS; split++) {
            size_t count, labels = 0;
            const kiln_sample *samples = kiln_dataset_samples(dataset, split, &count);
            assert_int_equal(count, images[split]);
            for (size_t j = 0; j < count; j++) {
                assert_int_equal(samples[j].width, 640);
                assert_int_equal(samples[j].height, 480);
                labels += samples[j].label_count;
            }
            assert_int_equal(labels, boxes[split]);
        }
        kiln_dataset_free(dataset);
    }
}

static void passes_the_check(void **)
{
    kiln_error err;
    kiln_dataset_report report;
    assert_ok(kiln_dataset_check(test_data("datasets/bccd").text, nullptr, 0, &report, &err));
    assert_int_equal(report.errors, 0);
    assert_memory_equal(report.images, images, sizeof images);
    assert_memory_equal(report.boxes, boxes, sizeof boxes);
    kiln_dataset_report_free(&report);
}

int main(void)
{
    if (!test_has_data()) return TEST_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(opens_by_file_and_by_folder),
                                       cmocka_unit_test(passes_the_check)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
