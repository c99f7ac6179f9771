/* Each fault is reported once, with file, line and cause. */
#include "data/agreement.h"
#include "data/trees.h"

#define LINE "0 0.5 0.5 0.2 0.4\n"
#define DATA "classes=1\ntrain=t.txt\nvalid=v.txt\n"
#define CROWD "{\"image_id\": 7, \"category_id\": 1, \"iscrowd\": \"1\"}"
#define CAT CATEGORY(1, "cat", "")

static kiln_error err;

/* A sound data set, with `changes` written over it. */
static void enter_changed(const test_file changes[3])
{
    ENTER_TREE({"x.data", DATA}, {"t.txt", "train/a.jpg"}, {"v.txt", "val/b.jpg"}, {"train/a.jpg"},
               {"train/a.txt", LINE}, {"val/b.jpg"}, {"val/b.txt", LINE}, changes[0], changes[1],
               changes[2]);
}

typedef struct example {
    const char *data, *message;
    test_file changes[3];
} example;

#define LABEL(text, message)                                                                       \
    {                                                                                              \
        "x.data", "train/a.txt:2: " message,                                                       \
        {                                                                                          \
            {                                                                                      \
                "train/a.txt", LINE text                                                           \
            }                                                                                      \
        }                                                                                          \
    }
#define TEXT(name, text, message)                                                                  \
    {                                                                                              \
        name, name message,                                                                        \
        {                                                                                          \
            {                                                                                      \
                name, text                                                                         \
            }                                                                                      \
        }                                                                                          \
    }
#define JSON(boxes, message) TEXT("train.json", COCO("a.jpg", CAT, boxes), message)

static const example errors[] = {
    LABEL("1 .5 .5 .1 .1", "class 1 is out of range: x.data:1 gives 1 classes"),
    LABEL("-1 .5 .5 .1 .1", "the class must be a whole number from 0, not -1"),
    LABEL("0.5 .5 .5 .1 .1", "the class must be a whole number from 0, not 0.5"),
    LABEL("cat .5 .5 .1 .1", "\"cat\" is not a number"),
    LABEL("0 nan .5 .1 .1", "\"nan\" is not a number"),
    LABEL("0 .5 .5 \x1b[2J .1", "\"?[2J\" is not a number"),
    LABEL("0 .5 .5 .1", "4 columns instead of 5"),
    LABEL("0 .5 .5 .1 .1 .9", "6 columns instead of 5"),
    LABEL("0 .1 .1 .5 .1 .5 .5", "7 columns instead of 5 (class x y width height); polygons"),
    LABEL("0 .95 .5 .2 .1", "the box is outside the image: it spans 0.85 to 1.05 of the width"),
    LABEL("0 .5 .5 -.1 .1", "the box has a negative width"),
    {"x.data", "not pixels", {{"train/a.txt", "0 50 50 20 20"}}},
    {"train", "class 1e+09 is past the limit", {{"train/a.txt", "1e9 .5 .5 .1 .1"}}},
    {"x.data",
     "train/a.txt:1: this is UTF-16",
     {{"train/a.txt", "\xff\xfe"
                      "0"}}},
    {"x.data", "t.txt:2: cannot open train/c.jpg", {{"t.txt", "train/a.jpg\ntrain/c.jpg"}}},
    {"x.data", "t.txt:1: train/a.jpg: the JPEG is cut short", {{"train/a.jpg", "\xff\xd8\xff"}}},
    {"x.data", "v.txt:1: the list is empty", {{"v.txt", ""}}},
    {"x.data", "no labels at all", {{"train/a.txt", ""}, {"val/b.txt", ""}}},
    {"x.data", "none of the 1 images of the valid split has a box", {{"val/b.txt", ""}}},
    {"x.data", "x.data:1: 1 classes are stated, but x.names names 2", {{"x.names", "a\nb\n"}}},
    {"x.data", "x.names:1: this is not UTF-8", {{"x.names", "caf\xe9"}}},
    {"x.data", "two label files that differ", {{"train/labels/a.txt", LINE LINE}}},
    {".", "./data.yaml and ./x.data could each be meant", {{"data.yaml", "names: [a]"}}},
    {"e", "e: the data set has no images", {{"e/readme", ""}}},
    {"train",
     "train/classes.txt: the names differ from those in train/a.names",
     {{"train/a.names", "cat"}, {"train/classes.txt", "dog"}}},
    TEXT("x.data", DATA "names=gone", ":4: cannot find the names file gone"),
    TEXT("x.data", DATA "train=v.txt", ":4: train already has another value, on line 2"),
    TEXT("x.data", "classes=one\ntrain=t.txt\nvalid=v.txt", ":1: the number of classes must be"),
    TEXT("x.data", "train=t.txt\nvalid=gone", ":2: cannot find the valid split, gone"),
    TEXT("x.data", "\ntrain/a.jpg\nval/b.jpg", ":2: expected key = value"),
    TEXT("d.yaml", "train: train\n\tval: val", ":2: this is not valid YAML"),
    TEXT("d.yaml", "train: train\nnames: [caf\xe9]\n", ":2: this is not valid YAML"),
    TEXT("d.yaml", "train: train\nval: val\nnames:\n 0: a\n 0: b", ":5: \"0\" does not fit"),
    TEXT("d.yaml", "train: [train, gone]\nval: val", ":1: cannot find the train split, gone"),
    TEXT("d.yaml", "train: train\nval: val\nnc: 2\nnames: [a]", ":3: 2 classes are stated"),
    {"d.yaml", "indent with spaces, not tabs", {{"d.yaml", "names:\n\t0: a"}}},
    TEXT("d.yaml", "", ":1: expected the keys"),
    TEXT("train.json", "{\n\"images\": [", ":2: this is not valid JSON"),
    TEXT("train.json", "{\"annotations\": [\n{},\n{\n\"a\" 1}]}", ":4: this is not valid JSON"),
    TEXT("train.json", "{\"annotations\": [\n{}", ":2: this is not valid JSON: it is cut short"),
    TEXT("train.json", "{\"a\": 1,\n}", ":2: this is not valid JSON: a key in quotes expected"),
    TEXT("train.json", "{}\n{}", ":2: this is not valid JSON: there is more after its end"),
    TEXT("x.data", "", ":1: expected the keys train and valid"),
    JSON(BOX(1, 0, 0, 9, "n/a"), ": annotations[0]: bbox must be four numbers"),
    TEXT("train.json", "[]", ":1: COCO JSON has the arrays"),
    JSON(BOX(2, 0, 0, 9, 9), ": annotations[0]: category \"2\" is not among the classes"),
    JSON(BOX(1, 0, 0, 9), ": annotations[0]: bbox must be four numbers"),
    JSON(BOX(1, 0, 0, 9, 9) "," BOX(1, 150, 0, 90, 9), ": annotations[1]: the box is outside"),
    JSON("{\"image_id\": 8}", ": annotations[0]: no image has the id \"8\""),
    TEXT("train.json",
         "{\"categories\": [" CAT "], \"images\": [{\"id\": 1, \"file_name\": \"train/a.jpg\","
         "\"width\": 100, \"height\": 200}]}",
         ": train/a.jpg is stated as 100x200 but is 200x100 upright"),
};

static const example warnings[] = {
    LABEL("0 .5 .5 0 .1", "a box without area is left out"),
    LABEL(LINE, "the box repeats an earlier one"),
    {"x.data", "c.jpg has no label file", {{"c.jpg"}, {"t.txt", "train/a.jpg\nc.jpg"}}},
    {"x.data",
     "train/a.jpg in valid is the same image as train/a.jpg in",
     {{"v.txt", "train/a.jpg"}}},
    {"d.yaml", "val/c.txt: no image", {{"d.yaml", "train: train\nval: val"}, {"val/c.txt", LINE}}},
    TEXT("x.data", DATA "name=x", ":4: the unknown key \"name\" is ignored; did you mean names?"),
    TEXT("x.data", "classes=2\ntrain=t.txt\nvalid=v.txt", ": class 1 (1) has no box in the train"),
    TEXT("x.data", "train=t.txt", ": there is no valid split"),
    {"d.yaml",
     "c.json: annotations[1]: a crowd region is left out",
     {{"d.yaml", "train: train\nval: c.json"},
      {"c.json", COCO("val/b.jpg", CAT, BOX(1, 0, 0, 9, 9) "," CROWD)}}},
};

static kiln_dataset_report check(const char *path, const kiln_model_info *model)
{
    kiln_dataset_report report;
    assert_ok(kiln_dataset_check(path, model, 0, &report, &err));
    return report;
}

static void errors_fail_the_opening(void **)
{
    for (const example *it = errors; it < errors + KILN_LENGTH(errors); it++) {
        enter_changed(it->changes);
        kiln_dataset *dataset;
        assert_that(kiln_dataset_open(it->data, nullptr, &dataset, &err) == KILN_BAD_FILE,
                    "missed: %s", it->message);
        test_contains(err.message, it->message, __FILE__, __LINE__);
        kiln_dataset_report report = check(it->data, nullptr);
        assert_that(report.errors == 1, "%zu errors for: %s", report.errors, it->message);
        kiln_dataset_report_free(&report);
    }
}

static void warnings_become_notices(void **)
{
    for (const example *it = warnings; it < warnings + KILN_LENGTH(warnings); it++) {
        enter_changed(it->changes);
        test_text notices = {""};
        kiln_dataset *dataset;
        assert_ok(
            kiln_dataset_open(it->data, &(kiln_notices){gather_notice, &notices}, &dataset, &err));
        kiln_dataset_free(dataset);
        test_contains(notices.text, it->message, __FILE__, __LINE__);
        kiln_dataset_report report = check(it->data, nullptr);
        assert_that(report.errors == 0 && report.warnings == 1, "more than one: %s", notices.text);
        kiln_dataset_report_free(&report);
    }
}

static void many_faults_are_summarised(void **)
{
    kiln_dataset *dataset;
    enter_changed((test_file[3]){{"train/a.txt", "1\n2\n3\n4\n5\n"}});
    assert_fails(kiln_dataset_open("x.data", nullptr, &dataset, &err), KILN_BAD_FILE,
                 "5 errors in all, which `kiln check x.data` lists");
    assert_true(strstr(err.message, "a.txt:3:") && !strstr(err.message, "a.txt:4:"));

    enter_changed((test_file[3]){{"train/a.txt", LINE LINE LINE LINE}});
    test_text notices = {""};
    assert_ok(
        kiln_dataset_open("x.data", &(kiln_notices){gather_notice, &notices}, &dataset, &err));
    assert_string_equal(notices.text, "train/a.txt:2: the box repeats an earlier one (and 2 more "
                                      "like it, which `kiln check` lists)\n");
    kiln_dataset_free(dataset);
}

static void too_many_boxes_are_refused(void **)
{
    enter_changed((test_file[3]){{}});
    FILE *file = fopen("train/a.txt", "a");
    assert_that(file, "cannot open a scratch file");
    for (int i = 0; i < KILN_MAX_IMAGE_LABELS; i++)
        fputs(LINE, file);
    fclose(file);
    kiln_dataset *dataset;
    assert_fails(kiln_dataset_open("x.data", nullptr, &dataset, &err), KILN_BAD_FILE,
                 "a.txt:100001: 100001 boxes are past the limit");
}

static void check_decodes_and_counts(void **)
{
    ENTER_TREE({"train/a.png"}, {"train/a.txt", LINE "1 .5 .5 .1 .1\n1 .5 .5 1 1"}, {"train/c.png"},
               {"train/c.txt", ""}, {"val/a copy.png"}, {"val/a copy.txt", LINE});
    assert_int_equal(truncate("train/c.png", 200), 0);
    kiln_dataset *dataset;
    assert_ok(kiln_dataset_open(".", nullptr, &dataset, &err));
    kiln_dataset_free(dataset);
    assert_fails(kiln_dataset_open_checked(".", nullptr, &dataset, &err), KILN_BAD_FILE,
                 "c.png: the PNG is cut short");

    kiln_dataset_report report = check(".", nullptr);
    assert_true(report.errors == 1 && report.warnings == 1 && report.shared == 1);
    assert_memory_equal(report.images, ((size_t[]){2, 1, 0}), sizeof report.images);
    assert_memory_equal(report.boxes, ((size_t[]){3, 1, 0}), sizeof report.boxes);
    assert_memory_equal(report.backgrounds, ((size_t[]){1, 0, 0}), sizeof report.backgrounds);
    assert_memory_equal(report.by_class[1].boxes, ((size_t[]){2, 0, 0}), sizeof report.boxes);
    assert_memory_equal(report.box_widths, ((float[]){20, 20, 40, 200, 200}),
                        sizeof report.box_widths);
    kiln_dataset_report_free(&report);
}

static void check_insists_on_a_train_split(void **)
{
    enter_changed((test_file[3]){{"x.data", "train=gone\nvalid=v.txt"}});
    kiln_dataset_report report = check("x.data", nullptr);
    assert_true(report.errors == 1 && report.warnings == 0 && report.faults[0].is_error);
    kiln_dataset_report_free(&report);

    enter_changed((test_file[3]){{"x.data", "valid=v.txt"}});
    report = check("x.data", nullptr);
    assert_true(report.errors == 0 && report.warnings == 1);
    assert_string_equal(report.faults[0].kind, "no-train");
    kiln_dataset_report_free(&report);
}

static void model_must_suit_the_data(void **)
{
    const char *const pets[] = {"cat", "dog"}, *const numbers[] = {"0", "1"};
    const kiln_model_info model = {64, 64, 3, 2, pets, .is_detector = true};
    assert_ok(kiln_classes_agree(&model, 2, numbers, &err));
    assert_ok(kiln_classes_agree(&model, 2, (const char *[]){"Cat", "hound"}, &err));
    assert_fails(kiln_classes_agree(&model, 2, (const char *[]){"dog", "cat"}, &err), KILN_BAD_FILE,
                 "\"dog\" is class 1 in the model, but class 0 in the data set");

    enter_changed((test_file[3]){{"train/a.txt", "0 .5 .5 .02 .5"}});
    kiln_dataset_report report = check("x.data", &model);
    assert_true(report.errors == 1 && report.warnings == 1);
    assert_non_null(strstr(report.faults[0].message, "has 2 classes, but the data set has 1"));
    assert_string_equal(report.faults[1].kind, "box-tiny");
    kiln_dataset_report_free(&report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_fail_the_opening),
        cmocka_unit_test(warnings_become_notices),
        cmocka_unit_test(many_faults_are_summarised),
        cmocka_unit_test(too_many_boxes_are_refused),
        cmocka_unit_test(check_decodes_and_counts),
        cmocka_unit_test(check_insists_on_a_train_split),
        cmocka_unit_test(model_must_suit_the_data),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
