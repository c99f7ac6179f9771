/* The stages of making a plan, in the order in which they run. */
#pragma once

#include "graph/definition.h"
#include "plan/plan.h"

/* For each lane, the last step (counted from 1) that is known to have finished. */
typedef struct kiln_clock {
    int step[KILN_MAX_LANES];
} kiln_clock;

/* Where a value lies: at `offset` bytes within the memory of value `root`. */
typedef struct kiln_home {
    kiln_value root;
    size_t offset;
    kiln_view view; /* without data */
    bool constant;  /* follows from parameters that stay the same from run to run */
    bool exposed;   /* an input or an output */
    /* The rest is for roots only. */
    size_t start; /* within the arena, or the lasting memory if it is constant */
    char *data;
} kiln_home;

typedef enum kiln_packing {
    KILN_PACK_ON_CHANGE,
    KILN_PACK_FIRST,
    KILN_PACK_JUST_BEFORE
} kiln_packing;

typedef struct kiln_step {
    const kiln_node *node;
    kiln_launch launch;
    bool constant; /* runs only when the parameters have changed */
    kiln_packing packing;
    size_t scratch_start, packed_start;
    kiln_clock awaits; /* steps of other lanes, or 0 */
    kiln_clock after;  /* all that has finished when it starts */
    bool signals;
    kiln_event done;
    const struct kiln_step *chain_head; /* the first step of the chain that it is in, if any */
    kiln_chain chain;                   /* the rest is for that step only */
    size_t chain_start;
} kiln_step;

struct kiln_plan {
    kiln_device *device;
    kiln_params *params;
    kiln_plan_options options;
    kiln_graph graph;
    kiln_home *homes; /* one for each value */
    bool *is_view;    /* one for each node: it needs no step */
    KILN_LIST(kiln_step) steps;
    int lanes;
    size_t arena_bytes, lasting_bytes;

    char *arena;
    kiln_buffer own_arena, lasting, exposed, flag;
    bool addressed; /* whether the launches hold the current addresses */
    uint64_t params_version;
    kiln_event fork, joins[KILN_MAX_LANES];
    void *recording;
};

/* layout.c: gives every value a home, and turns slices, joins and reshapes into views. */
void kiln_lay_out(kiln_plan *plan);

/* A value's layout if it has memory of its own. */
kiln_view kiln_own_view(const kiln_backend *backend, const kiln_value_info *info);

/* choice.c: gives every step a tactic. */
kiln_status kiln_choose_kernels(kiln_plan *plan, kiln_error *err);

/* schedule.c: spreads the steps over the lanes. */
kiln_status kiln_assign_lanes(kiln_plan *plan, kiln_error *err);

/* chains.c: has steps run together where the device finds that faster. */
kiln_status kiln_form_chains(kiln_plan *plan, kiln_error *err);

/* placement.c: places all memory. */
kiln_status kiln_place_memory(kiln_plan *plan, kiln_error *err);

/* plan.c: points the step's views at the present homes of its values. */
void kiln_address_operands(const kiln_plan *plan, kiln_step *step);
