/* Training whose caller saves and judges the model in its own way, as the darknet command does. */
#pragma once

#include <kiln/train.h>

typedef struct kiln_keeper {
    bool goes_on; /* from the step that the weights' count of images stands for, not from step 0 */
    /* Whether keep() must follow this step. Asked once for each, in order and a few steps ahead. */
    bool (*is_due)(void *context, int step);
    /* Gets the model, with its values on the host and all finite: before the first step, after each
     * step that is due, and after the last. */
    kiln_status (*keep)(void *context, kiln_model *model, const kiln_progress *progress,
                        kiln_error *err);
    void *context;
} kiln_keeper;

/* As kiln_train(), but it validates and writes nothing, and so has no folder and cannot resume. */
kiln_status kiln_train_kept(const kiln_dataset *dataset, kiln_device *device,
                            const kiln_train_options *options, const kiln_keeper *keeper,
                            kiln_progress *last, kiln_error *err);
