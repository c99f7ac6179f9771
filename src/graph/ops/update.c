/* The update of all parameters at once. */
#include "graph/ops/update.h"

#include "graph/definition.h"

static void shape(kiln_graph *g, kiln_call *call)
{
    for (int i = KILN_UPDATE_WEIGHTS; i <= KILN_UPDATE_SQUARES; i++)
        kiln_require_like(g, &call->in[i], &call->in[KILN_UPDATE_GRADIENTS]);
    call->out[0] = (kiln_view){};
}

static int64_t items(const kiln_call *call)
{
    return kiln_count(&call->in[KILN_UPDATE_GRADIENTS]);
}

const kiln_op kiln_op_update = {
    .required = 5, .changed_inputs = 15u << KILN_UPDATE_WEIGHTS, .shape = shape, .items = items};
const kiln_op kiln_op_descend = {
    .required = 5, .changed_inputs = 7u << KILN_UPDATE_WEIGHTS, .shape = shape, .items = items};
