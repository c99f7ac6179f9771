/* Fuzzes one file of a small data set. Whatever still opens must be fit to train on. */
#include "support/pictures.h"

#include <kiln/dataset.h>
#include <math.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *, char ***)
{
    test_write("in/x.data", "classes=2\ntrain=train.txt\nvalid=val\n");
    test_write("in/x.names", "cat\ndog\n");
    test_write("in/train.txt", "train/a.png\n");
    test_write_picture("in/train/a.png", 8, 8, 1);
    test_write("in/train/a.txt", "0 0.5 0.5 0.2 0.2\n");
    test_write_picture("in/val/b.png", 8, 8, 2);
    test_write("in/val/b.txt", "1 0.5 0.5 0.2 0.2\n");
    return 0;
}

/* Such input would have the fuzzer read the machine's own files and devices. */
static bool may_leave_the_folder(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const uint8_t before = i ? bytes[i - 1] : 0;
        if (bytes[i] == '\\' || (bytes[i] == '.' && before == '.')) return true;
        if (bytes[i] == '/' && (before < 'a' || before > 'z')) return true;
    }
    return false;
}

static bool is_sound(const kiln_label *box, int classes)
{
    const float most = 0.5f + 1e-5f;
    return box->class_id >= 0 && box->class_id < classes && box->width > 0 && box->height > 0 &&
           fabsf(box->x - 0.5f) + box->width / 2 <= most &&
           fabsf(box->y - 0.5f) + box->height / 2 <= most;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (may_leave_the_folder(bytes, size)) return 0;
    test_write_bytes("in/" FUZZED, bytes, size);
    kiln_error err;
    kiln_dataset *dataset;
    if (kiln_dataset_open(test_scratch("in/" OPENED).text, nullptr, &dataset, &err)) return 0;
    const int classes = kiln_dataset_classes(dataset);
    if (classes < 1 || !kiln_dataset_names(dataset)[classes - 1][0]) abort();
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        size_t count;
        const kiln_sample *samples = kiln_dataset_samples(dataset, split, &count);
        for (size_t i = 0; i < count; i++)
            for (int j = 0; j < samples[i].label_count; j++)
                if (!is_sound(&samples[i].labels[j], classes)) abort();
    }
    kiln_dataset_free(dataset);
    return 0;
}
