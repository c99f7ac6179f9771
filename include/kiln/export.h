/* Writes a model as standard ONNX. docs/onnx.md describes the file. */
#ifndef KILN_EXPORT_H
#define KILN_EXPORT_H

#include <kiln/detect.h>

/* Zero means the default in every field. */
typedef struct kiln_export_options {
    bool f16; /* weights and feature maps; the input, the boxes and the output stay float32 */
    /* Ends a detector with non-maximum suppression by these settings. Default: none. */
    const kiln_detect_options *nms;
    kiln_notices notices;
} kiln_export_options;

/* Writes `path` whole or not at all, for the model's input size and any batch. `options` may be
 * NULL. Fails with KILN_UNSUPPORTED if the file would pass 2 GB, or a weight the range of f16. */
KILN_API kiln_status kiln_model_export(kiln_model *model, const char *path,
                                       const kiln_export_options *options, kiln_error *err);

#endif
