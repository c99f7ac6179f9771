/* One data set in every layout and spelling must open the same. */
#include "data/agreement.h"
#include "data/trees.h"
#include "math/random.h"

#define A "0 0.5 0.5 0.2 0.4\n1 0.25 0.75 0.5 0.5\n"
#define B "1 0.5 0.5 1 1\n"
#define NAMES "cat\nbig dog\n"
#define YAML_NAMES "names: [cat, big dog]\n"

static const char expected[] = "cat, big dog, "
                               "train: a 200x100 (0 0.5 0.5 0.2 0.4) (1 0.25 0.75 0.5 0.5) "
                               "valid: b 200x100 (1 0.5 0.5 1 1) test: ";

static kiln_error err;
static test_text notices;

static kiln_dataset *open_dataset(const char *path)
{
    kiln_dataset *dataset;
    notices.text[0] = 0;
    assert_ok(kiln_dataset_open(path, &(kiln_notices){gather_notice, &notices}, &dataset, &err));
    return dataset;
}

static test_text describe(const char *path)
{
    kiln_dataset *dataset = open_dataset(path);
    test_text all = {""};
    for (int i = 0; i < kiln_dataset_classes(dataset); i++)
        APPEND(&all, "%s, ", kiln_dataset_names(dataset)[i]);
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        APPEND(&all, "%s: ", kiln_split_name(split));
        size_t count;
        for (const kiln_sample *sample = kiln_dataset_samples(dataset, split, &count); count--;
             sample++) {
            APPEND(&all, "%.1s %dx%d ", kiln_path_name(sample->path), sample->width,
                   sample->height);
            for (int i = 0; i < sample->label_count; i++) {
                const kiln_label *box = &sample->labels[i];
                APPEND(&all, "(%d %g %g %g %g) ", box->class_id, box->x, box->y, box->width,
                       box->height);
            }
        }
    }
    kiln_dataset_free(dataset);
    return all;
}

static void assert_opens_clean(const char *path)
{
    assert_string_equal(describe(path).text, expected);
    assert_string_equal(notices.text, "");
}

static void darknet_data(void **)
{
    ENTER_TREE({"data/obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\n"
                                 "names = data/obj.names\nbackup = backup/\n"},
               {"data/obj.names", NAMES}, {"data/train.txt", "data/obj/a.jpg\n"},
               {"data/test.txt", "data/obj/b.jpg\n"}, {"data/obj/a.jpg"}, {"data/obj/a.txt", A},
               {"data/obj/b.jpg"}, {"data/obj/b.txt", B});
    assert_opens_clean("data/obj.data");
    assert_opens_clean("data/");
    assert_int_equal(chdir("data"), 0);
    assert_opens_clean("obj.data");

    /* CVAT's export has these paths whatever its folder is called. */
    assert_int_equal(chdir(".."), 0);
    assert_int_equal(rename("data", "export"), 0);
    assert_string_equal(describe("export").text, expected);
    assert_non_null(
        strstr(notices.text, "there is no data/obj.names, so export/obj.names is used"));
}

static void darknet_data_saved_on_windows(void **)
{
    ENTER_TREE({"my set/x.data", "\xef\xbb\xbf# mine\r\nclasses\t=\xc2\xa0 2 # pets\r\n\r\n"
                                 "train = lists\\my train.txt \r\nvalid=\"lists/v.txt\""},
               {"my set/x.names", "\xef\xbb\xbf"
                                  "cat \r\n\r\nbig dog\r\n\r\n"},
               {"my set/lists/my train.txt", "JPEGImages\\a \"\xc3\xa9\".JPG\r\n"},
               {"my set/lists/v.txt", "JPEGImages\\b.1.Png"},
               {"my set/JPEGImages/a \"\xc3\xa9\".JPG"}, {"my set/labels/a \"\xc3\xa9\".txt", A},
               {"my set/JPEGImages/b.1.Png"}, {"my set/JPEGImages/b.1.TXT", B});
    assert_opens_clean("my set/x.data");
}

static void test_split_lies_beside_the_valid_list(void **)
{
    ENTER_TREE({"x.data", "classes=2\ntrain=gone.txt\nvalid=v.txt\n"}, {"v.txt", "b.jpg"},
               {"test.txt", "a.jpg"}, {"a.jpg"}, {"a.txt", B}, {"b.jpg"}, {"b.txt", B});
    assert_string_equal(describe("x.data").text, "0, 1, train: valid: b 200x100 (1 0.5 0.5 1 1) "
                                                 "test: a 200x100 (1 0.5 0.5 1 1) ");
    kiln_dataset *dataset = open_dataset("x.data");
    assert_ok(kiln_dataset_require(dataset, KILN_VALID, &err));
    assert_fails(kiln_dataset_require(dataset, KILN_TRAIN, &err), KILN_BAD_FILE,
                 "x.data:2: cannot find the train split, gone.txt");
    kiln_dataset_free(dataset);
}

static void ultralytics(void **)
{
    const char *const files[] = {
        "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:\n"
        "names:\n  1: big dog\n  0: cat\ndownload: |\n  anything\n",
        "\xef\xbb\xbftrain: [images\\train]\r\nval: ./val.txt\r\nnc: 2\r\n" YAML_NAMES,
        "path: images\ntrain: train\nval:\n  - val\n" YAML_NAMES, YAML_NAMES};
    for (int i = 0; i < KILN_LENGTH(files); i++) {
        ENTER_TREE({"s/pets.yaml", files[i]}, {"s/images/train/a.jpg"}, {"s/labels/train/a.txt", A},
                   {"s/images/val/b.jpg"}, {"s/labels/val/b.txt", B},
                   {i == 1 ? "s/val.txt" : nullptr, "./images/val/b.jpg"});
        assert_opens_clean("s/pets.yaml");
        assert_opens_clean("s");
    }
}

static void roboflow(void **)
{
    ENTER_TREE({"s/data.yaml", "train: ../train/images\nval: ../valid/images\n"
                               "test: ../test/images\n\nnc: 2\nnames: ['cat', 'big dog']\n"},
               {"s/README.roboflow.txt", "Exported"}, {"s/train/images/a.jpg"},
               {"s/train/labels/a.txt", A}, {"s/valid/images/b.jpg"}, {"s/valid/labels/b.txt", B});
    assert_string_equal(describe("s").text, expected);
    assert_string_equal(notices.text,
                        "s/data.yaml:3: cannot find the test split, ../test/images\n");
}

static void folders_with_splits(void **)
{
    ENTER_TREE({"Train/a.jpg"}, {"Train/a.txt", A}, {"Train/classes.txt", NAMES}, {"val/b.jpg"},
               {"val/b.txt", B}, {"val/labels/b.txt", B}, {"val/classes.txt", NAMES});
    assert_opens_clean(".");
    ENTER_TREE({"images/train2017/a.jpg"}, {"labels/train2017/a.txt", A}, {"images/val2017/b.jpg"},
               {"labels/val2017/b.txt", B}, {"labels/classes.txt", NAMES});
    assert_opens_clean(".");
    assert_opens_clean("images");
    ENTER_TREE({"s/a.jpg"}, {"s/a.txt", A}, {"s/b.jpg"}, {"s/b.txt", B}, {"s/pets.names", NAMES},
               {"s/train.txt", "a.jpg"}, {"s/val.txt", "b.jpg"});
    assert_opens_clean("s");
}

static void coco(void **)
{
    ENTER_TREE({"annotations/instances_train2017.json",
                COCO("a.jpg", CATEGORY(10, "big dog", "") "," CATEGORY(9, "cat", ""),
                     BOX(9, 80, 30, 40, 40.0) "," BOX(10, 0, 50, 100, 50))},
               {"annotations/instances_val2017.json",
                COCO("b.jpg", CATEGORY(1, "big dog", ""), BOX(1, 0, 0, 200, 100))},
               {"annotations/captions_val2017.json", COCO("b.jpg", "", "")}, {"train2017/a.jpg"},
               {"val2017/b.jpg"});
    assert_opens_clean(".");
    assert_string_equal(describe("annotations/instances_val2017.json").text,
                        "big dog, train: valid: b 200x100 (0 0.5 0.5 1 1) test: ");

    ENTER_TREE(
        {"train.json", COCO("a.jpg", CATEGORY(1, " cat", "") "," CATEGORY(2, "big\\ndog ", ""),
                            BOX("1", "80", "30", "40", "40.0") "," BOX(2.0, 0, 50, 100, 50))},
        {"val.json", COCO("b.jpg", CATEGORY(1, "big dog", ""), BOX(1, 0, 0, 200, 100))}, {"a.jpg"},
        {"b.jpg"});
    assert_opens_clean(".");

#define PETS                                                                                       \
    CATEGORY(0, "pets", "none") "," CATEGORY(1, "cat", "pets") "," CATEGORY(2, "big dog", "pets")
    ENTER_TREE({"s/train/_annotations.coco.json",
                COCO("a.jpg", PETS, BOX(1, 80, 30, 40, 40) "," BOX(2, 0, 50, 100, 50))},
               {"s/valid/_annotations.coco.json", COCO("b.jpg", PETS, BOX(2, 0, 0, 200, 100))},
               {"s/train/a.jpg"}, {"s/valid/b.jpg"});
    assert_opens_clean("s");
}

#define WHOLE "\u00e9"
#define PARTED "e\u0301"

static void accents_in_either_spelling(void **)
{
    ENTER_TREE({"x.data", "train = " WHOLE ".txt\nvalid = v.txt\n"}, {"x.names", NAMES},
               {PARTED ".txt", WHOLE "/a" WHOLE ".jpg\n"}, {"v.txt", PARTED "/b" PARTED ".jpg\n"},
               {PARTED "/a" PARTED ".jpg"}, {PARTED "/a" WHOLE ".txt", A},
               {PARTED "/b" WHOLE ".jpg"}, {PARTED "/b" PARTED ".txt", B});
    assert_opens_clean("x.data");

    ENTER_TREE(
        {"train.json", COCO("a" WHOLE ".jpg", CATEGORY(1, PARTED, ""), BOX(1, 0, 0, 200, 100))},
        {"val.json", COCO("b.jpg", CATEGORY(1, WHOLE, ""), BOX(1, 0, 0, 200, 100))},
        {"a" PARTED ".jpg"}, {"b.jpg"});
    assert_string_equal(describe(".").text, WHOLE ", train: a 200x100 (0 0.5 0.5 1 1) "
                                                  "valid: b 200x100 (0 0.5 0.5 1 1) test: ");

    ENTER_TREE({PARTED "/train/" WHOLE "/a.jpg"}, {PARTED "/train/f/b.jpg"},
               {PARTED "/valid/" PARTED "/c.jpg"});
    assert_string_equal(describe(PARTED).text,
                        "f, " WHOLE ", train: b 200x100 (0 0.5 0.5 1 1) a 200x100 (1 0.5 0.5 1 1) "
                        "valid: c 200x100 (1 0.5 0.5 1 1) test: ");

    ENTER_TREE({"x.data", "train = t.txt\nlabels = l.txt\n"}, {"l.txt", "e\n" WHOLE "\n"},
               {"t.txt", "a_" PARTED ".jpg\n"}, {"a_" PARTED ".jpg"});
    assert_string_equal(describe("x.data").text,
                        "e, " WHOLE ", train: a 200x100 (1 0.5 0.5 1 1) valid: test: ");

    const kiln_model_info model = {.classes = 2, (const char *[]){"f", PARTED}};
    assert_fails(kiln_classes_agree(&model, 2, (const char *[]){WHOLE, "g"}, &err), KILN_BAD_FILE,
                 "is class 1 in the model");
}

static void assert_labels_read_as_a(const char *text)
{
    ENTER_TREE({"train/a.jpg"}, {"train/a.txt", text}, {"valid/b.jpg"}, {"valid/b.txt", B},
               {"classes.txt", NAMES});
    assert_opens_clean(".");
}

static const char *pick(kiln_random *random, const char *const *choices, uint32_t count)
{
    return choices[kiln_random_below(random, count)];
}
#define PICK(random, ...)                                                                          \
    pick(random, (const char *[]){__VA_ARGS__}, KILN_LENGTH(((const char *[]){__VA_ARGS__})))

static void labels_in_any_spelling(void **)
{
    assert_labels_read_as_a("0,0.5,0.5,0.2,0.4\n# a remark\n1, .25, .75, +.5, .5 # another\n");
    assert_labels_read_as_a("0.0 0,5 0,5 0,2 0,4\n1 0,25 0,75 0,5 0,5, # from a.jpg\n");
    /* Rounding has put the second box just outside. */
    assert_labels_read_as_a("0 0.5 0.5 0.2 0.4\n1 0.248 0.752 0.504 0.504\n");

    const double values[] = {0, 0.5, 0.5, 0.2, 0.4, 1, 0.25, 0.75, 0.5, 0.5};
    for (uint32_t trial = 0; trial < 40; trial++) {
        kiln_random random = kiln_random_stream(2, KILN_FOR_SYNTHETIC_DATA, trial, 0);
        test_text text = {""};
        APPEND(&text, "%s", PICK(&random, "", "\xef\xbb\xbf", "\n", " "));
        for (int i = 0; i < KILN_LENGTH(values); i++) {
            APPEND(&text, PICK(&random, "%g", "%.2f", "%.18e"), values[i]);
            APPEND(&text, "%s",
                   i % 5 < 4 ? PICK(&random, " ", "\t", "   ", ";", "\xc2\xa0")
                             : PICK(&random, "\n", "\r\n", "\r", " \n\n", "\t\r\n "));
        }
        for (char *at = text.text; trial % 2 && (at = strchr(at, '.'));)
            *at = ',';
        assert_labels_read_as_a(text.text);
    }
}

/* A bit for each of the numbered images that is held out. */
static uint64_t held_out(const char *folder, size_t images)
{
    kiln_dataset *dataset = open_dataset(folder);
    size_t train, valid;
    kiln_dataset_samples(dataset, KILN_TRAIN, &train);
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_VALID, &valid);
    assert_true(train > 0 && train + valid == images && (valid > 0 || images == 1));
    uint64_t bits = 0;
    for (size_t i = 0; i < valid; i++)
        bits |= 1ull << (int)kiln_parse_number(kiln_path_name(samples[i].path), nullptr);
    kiln_dataset_free(dataset);
    return bits;
}

static void plain_folder_keeps_its_split_as_it_grows(void **)
{
    uint64_t before = 0;
    for (int i = 0; i < 64; i++) {
        char name[32];
        kiln_format(name, sizeof name, "plain/%d.png", i);
        test_write_picture(name, 8, 8, i);
        kiln_format(name, sizeof name, "plain/%d.txt", i);
        test_write(name, A);
        const uint64_t now = held_out(test_scratch("plain").text, i + 1);
        /* A lone held-out image may be there only to keep the split from being empty. */
        if (__builtin_popcountll(before) > 1) assert_int_equal(now & ~(1ull << i), before);
        before = now;
    }
    assert_in_range(__builtin_popcountll(before), 4, 16);
    assert_non_null(strstr(notices.text, "are held out"));
    assert_int_equal(rename(test_scratch("plain").text, test_scratch("moved").text), 0);
    assert_int_equal(held_out(test_scratch("moved/").text, 64), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(darknet_data),
        cmocka_unit_test(darknet_data_saved_on_windows),
        cmocka_unit_test(test_split_lies_beside_the_valid_list),
        cmocka_unit_test(ultralytics),
        cmocka_unit_test(roboflow),
        cmocka_unit_test(folders_with_splits),
        cmocka_unit_test(coco),
        cmocka_unit_test(accents_in_either_spelling),
        cmocka_unit_test(labels_in_any_spelling),
        cmocka_unit_test(plain_folder_keeps_its_split_as_it_grows),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
