/* Small models written in a test's own text. */
#pragma once

#include "formats/model.h"
#include "support/check.h"

/* Two heads with batch norm before and between them, 2 classes, a stride of 4, and 8 layers:
 * the predictors are layers 2 and 6. */
extern const char test_detector_cfg[];

/* Gathers notices, a line each. */
typedef struct test_log {
    char text[4096];
} test_log;
kiln_notices test_log_notices(test_log *log);

/* Writes `cfg` as the scratch file net.cfg and loads that. A failure must leave no model. */
kiln_status test_try_model(const char *cfg, kiln_model_options options,
                           const kiln_adaptation *adaptation, kiln_model **out, kiln_error *err);
kiln_model *test_model(const char *cfg, kiln_model_options options);

const kiln_param *test_param(const kiln_model *model, const char *name);
kiln_view test_param_view(const kiln_model *model, const char *name);
void test_scale_param(kiln_model *model, const char *name, double factor, double shift);

/* The caller frees the result. */
char *test_read(const char *path, size_t *size);

/* `text` with the first `old` in it replaced. */
typedef struct test_text {
    char text[4096];
} test_text;
test_text test_replace(const char *text, const char *old, const char *new);
