/* Holds the kernels of a plan to their references, on the data that they really meet. */
#pragma once

#include "plan/plan.h"

/* The relative error that rounding explains in an operand (counting on from the inputs to the
 * results) that is stored as `stored`, in a call whose feature maps are of type `maps`. */
float kiln_tolerance(kiln_op_id op, int operand, kiln_dtype maps, kiln_dtype stored);

/* Runs the plan step by step, and appends a verdict on each to out->checks. A reference reads the
 * same inputs as its kernel, so errors do not add up. The plan must have run. */
kiln_status kiln_plan_check(kiln_plan *plan, kiln_timing *out, kiln_error *err);
