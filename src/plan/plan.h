/* A graph made ready to run on one device: fused, laid out, with its kernels chosen and all its
 * memory placed, so that running it allocates nothing. */
#pragma once

#include "graph/graph.h"
#include "runtime/params.h"
#include "runtime/ragged.h"

#include <kiln/network.h>

typedef struct kiln_plan kiln_plan;

typedef struct kiln_plan_options {
    kiln_dtype dtype; /* of float32 feature maps that are not marked wide */
    /* The parameters change between most runs, so what derives from them is part of each run. */
    bool learning;
    kiln_tuning tuning;
    bool serial; /* one step at a time, with no memory reused: to tell a race from other faults */
} kiln_plan_options;

/* The graph is not needed afterwards. `params` may be NULL, and must outlive the plan. */
kiln_status kiln_plan_create(const kiln_graph *graph, kiln_params *params, kiln_device *device,
                             const kiln_plan_options *options, kiln_plan **out, kiln_error *err);
void kiln_plan_free(kiln_plan *plan);

/* The device memory that it needs, which it takes at kiln_plan_allocate() or else the first run. */
size_t kiln_plan_bytes(const kiln_plan *plan);

/* Plans that never run at the same time may share their working memory: `arena` must have
 * kiln_plan_arena_bytes() and outlive the plan. NULL gives the plan its own. */
size_t kiln_plan_arena_bytes(const kiln_plan *plan);
kiln_status kiln_plan_allocate(kiln_plan *plan, void *arena, kiln_error *err);

/* The layout in which the plan takes an input or gives an output. Wide values are dense. Those that
 * are not bound get memory from kiln_plan_allocate(). */
kiln_view kiln_plan_input(const kiln_plan *plan, int index);
kiln_view kiln_plan_output(const kiln_plan *plan, int index);

/* `data` is device or pinned memory. Changing an address makes the next run record itself again. */
void kiln_plan_bind_input(kiln_plan *plan, int index, void *data);
void kiln_plan_bind_output(kiln_plan *plan, int index, void *data);

/* Binds the two inputs of a kiln_ragged_input(), the first of which is number `index`. */
void kiln_plan_bind_ragged(kiln_plan *plan, int index, const kiln_ragged *ragged);

/* Queues one run on the device. */
kiln_status kiln_plan_run(kiln_plan *plan, kiln_error *err);

/* Whether any finished run met a value too large for f16. Its results are then worthless. */
bool kiln_plan_overflowed(const kiln_plan *plan);

/* Appends the time of each step to out->kernels. The plan must have run. */
kiln_status kiln_plan_time_kernels(kiln_plan *plan, kiln_timing *out, kiln_error *err);
