/* Works out which layers a weights file holds. Such a file has no names or shapes, only a size. */
#pragma once

#include "formats/darknet/darknet.h"

typedef struct kiln_weights_match {
    int layers;  /* it holds the first so many */
    int classes; /* its number of classes if that is not the model's, else 0 */
    bool longer; /* it goes on after the model's last layer */
} kiln_weights_match;

/* Only KILN_WEIGHTS_START accepts anything but the whole model. */
kiln_status kiln_weights_match_size(const kiln_model *model, const kiln_model_options *options,
                                    const char *path, int64_t header_bytes, int64_t file_bytes,
                                    kiln_weights_match *out, kiln_error *err);

/* How many floats the file has for a layer; *taken says whether they fit the model's layer. */
int64_t kiln_weights_match_layer(const kiln_model *model, const kiln_weights_match *match,
                                 int layer, bool *taken);

/* Says which layers training starts from. */
void kiln_weights_match_report(const kiln_model *model, const kiln_weights_match *match,
                               const char *path, const kiln_notices *notices);
