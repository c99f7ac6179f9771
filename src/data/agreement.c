#include "data/agreement.h"

#include "base/text.h"
#include "data/listing.h"
#include "data/spelling.h"

#include <string.h>

kiln_status kiln_dataset_suits(bool has_boxes, bool is_detector, kiln_error *err)
{
    if (has_boxes == is_detector) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "%s",
                     has_boxes ? "the model is not a detector, but the data set has boxes; a "
                                 "classifier needs a folder of images for each class"
                               : "the model is a detector, but the data set has no boxes, only a "
                                 "class for each image");
}

static bool only_numbered(const char *const *names, int classes)
{
    for (int i = 0; i < classes; i++) {
        char number[16];
        kiln_format(number, sizeof number, "%d", i);
        if (strcmp(names[i], number) != 0) return false;
    }
    return true;
}

static kiln_status agree(const kiln_model_info *model, int classes, const char *const *names,
                         kiln_error *err)
{
    const bool unnamed = only_numbered(names, classes);
    if (model->classes != classes)
        return kiln_fail(err, KILN_BAD_FILE, "the model has %d classes, but the data set has %d%s",
                         model->classes, classes,
                         unnamed && classes < model->classes
                             ? "; if it lacks only the last ones, name all in its classes.txt"
                             : "");
    if (unnamed || only_numbered(model->names, classes)) return KILN_OK;
    for (int i = 0; i < classes; i++) {
        if (kiln_same_word(names[i], model->names[i])) continue;
        for (int other = 0; other < classes; other++)
            if (kiln_same_word(names[i], model->names[other]))
                return kiln_fail(err, KILN_BAD_FILE,
                                 "\"%s\" is class %d in the model, but class %d in the data set",
                                 names[i], other, i);
    }
    return KILN_OK;
}

/* -1 if there is none. A name that comes twice, as ImageNet's "crane" does, keeps its place. */
static int number_of(const kiln_model_info *model, const char *name, int place)
{
    if (place < model->classes && strcmp(name, model->names[place]) == 0) return place;
    int similar = -1;
    for (int i = 0; i < model->classes; i++) {
        if (strcmp(name, model->names[i]) == 0) return i;
        if (similar < 0 && kiln_same_word(name, model->names[i])) similar = i;
    }
    return similar;
}

static kiln_status match(const kiln_model_info *model, int classes, const char *const *names,
                         int *numbers, kiln_error *err)
{
    int known = 0;
    while (known < classes && (numbers[known] = number_of(model, names[known], known)) >= 0)
        known++;
    if (known == classes) return KILN_OK;
    if (model->classes != classes)
        return kiln_fail(err, KILN_BAD_FILE,
                         "the model has %d classes and the data set has %d, of which the model "
                         "lacks \"%s\"",
                         model->classes, classes, names[known]);
    for (int i = 0; i < classes; i++)
        numbers[i] = i;
    return agree(model, classes, names, err);
}

/* A data set's names are composed, so the model's must be too. Without `numbers`, only agrees. */
static kiln_status compare(kiln_model_info model, int classes, const char *const *names,
                           int *numbers, kiln_error *err)
{
    kiln_strings composed = {};
    bool copied = KILN_RESERVE(composed, model.classes);
    for (; copied && composed.count < (size_t)model.classes; composed.count++)
        copied = (composed.items[composed.count] = kiln_composed(model.names[composed.count]));
    model.names = (const char *const *)composed.items;
    const kiln_status status = !copied   ? kiln_out_of_memory(err)
                               : numbers ? match(&model, classes, names, numbers, err)
                                         : agree(&model, classes, names, err);
    kiln_strings_free(&composed);
    return status;
}

kiln_status kiln_classes_agree(const kiln_model_info *model, int classes, const char *const *names,
                               kiln_error *err)
{
    return compare(*model, classes, names, nullptr, err);
}

kiln_status kiln_match_classes(const kiln_model_info *model, int classes, const char *const *names,
                               int *numbers, kiln_error *err)
{
    return compare(*model, classes, names, numbers, err);
}
