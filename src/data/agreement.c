#include "data/agreement.h"

#include "base/text.h"

#include <string.h>

static bool only_numbered(const char *const *names, int classes)
{
    for (int i = 0; i < classes; i++) {
        char number[16];
        kiln_format(number, sizeof number, "%d", i);
        if (strcmp(names[i], number) != 0) return false;
    }
    return true;
}

kiln_status kiln_classes_agree(const kiln_model_info *model, int classes, const char *const *names,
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
