/* This instruction set's kernels, and the one that runs any op by its reference. */
#include "backend/cpu/kernels/vector.h"

#include "graph/definition.h"

/* Enough pieces to share out, whether an item is one element or one channel. */
enum { REFERENCE_TASKS = 64 };

static void reference_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    kiln_reference(call, call->items * index / REFERENCE_TASKS,
                   call->items * (index + 1) / REFERENCE_TASKS);
}

static kiln_status run_reference(void *cpu, const kiln_launch *launch, kiln_error *)
{
    kiln_cpu_parallel(cpu, reference_task, &launch->call, REFERENCE_TASKS);
    return KILN_OK;
}

static void offer_reference(void *, const kiln_call *, kiln_offers *offers)
{
    kiln_offer(offers, (kiln_tactic){.cost = KILN_LAST_RESORT});
}

static const kiln_kernel reference = {"reference", UINT64_MAX, offer_reference, nullptr,
                                      run_reference};

// clang-format off
#define KERNELS(X) \
    X(direct) X(winograd) X(depthwise) X(filter_grad) X(norm) X(sums) X(elementwise) X(pool) \
    X(update) X(input) X(arithmetic) X(movement) X(reduce_pieces) X(line_ops) X(philox) X(panels) \
    X(descend_blocks) X(head_rows) X(slabs) X(dropout_rows) X(resize_rows)
// clang-format on
#define DECLARE(name) extern const kiln_kernel VARIANT(kiln_##name);
#define ADDRESS(name) &VARIANT(kiln_##name),
KERNELS(DECLARE)

const kiln_kernel *const VARIANT(kiln_kernels)[] = {&reference, KERNELS(ADDRESS) nullptr};
