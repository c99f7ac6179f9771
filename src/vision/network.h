/* What running a network shares with timing it. */
#pragma once

#include "plan/plan.h"

/* `run` may be NULL. */
kiln_status kiln_inference_options(kiln_device *device, const kiln_run_options *run,
                                   kiln_plan_options *out, kiln_error *err);
