/* What `kiln bench` found, and the forms in which it hands that on. */
#pragma once

#include "cli/report.h"

#include <kiln/network.h>

typedef enum work_kind { INFERENCE, TRAINING_STEP, FORWARD, FORWARD_AND_BACKWARD } work_kind;

typedef struct measurement {
    const char *source;
    kiln_device *device;
    work_kind work;
    kiln_timing timing;
    kiln_roofline roofline; /* only if the kernels were timed */
} measurement;

const char *work_name(work_kind work);
double images_per_second(const measurement *m);
double kernels_ms(const measurement *m);
int failed_checks(const measurement *m);

/* The least time that the two ceilings allow, over the time taken. */
double roofline_share(const measurement *m, const kiln_kernel_time *kernel);
bool is_compute_bound(const measurement *m, const kiln_kernel_time *kernel);

/* text.c */
kiln_status print_measurement(const measurement *m, FILE *stream, kiln_error *err);

/* json.c. NULL if memory ran out. */
json_t *measurement_json(const measurement *m);
kiln_status save_trace(const measurement *m, const char *path, kiln_error *err);

/* roofline.c */
kiln_status save_roofline(const measurement *m, const char *path, kiln_error *err);

/* compare.c. Both results are as measurement_json() gives them; `now` gains "comparison". */
kiln_status load_result(const char *path, json_t **out, kiln_error *err);
kiln_status compare_results(const char *old_path, const json_t *old, json_t *now, FILE *stream,
                            kiln_error *err);
