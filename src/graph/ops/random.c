/* Random fills. */
#include "graph/definition.h"

#include <math.h>

kiln_value kiln_random_fill(kiln_graph *g, const kiln_random_attr *attr)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_RANDOM, {.random = *attr}});
}

static void random_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_random_attr *r = &call->attr.random;
    call->out[0] = kiln_result(r->dtype, r->shape);
    switch (r->distribution) {
    case KILN_UNIFORM:
    case KILN_GAUSSIAN:
        kiln_require(g, !kiln_is_whole(r->dtype),
                     "uniform and Gaussian values need a real type, not %s",
                     kiln_dtype_name(r->dtype));
        kiln_require(g,
                     isfinite(r->a) && isfinite(r->b) &&
                         r->b >= (r->distribution == KILN_UNIFORM ? r->a : 0),
                     "%g and %g do not describe a distribution", r->a, r->b);
        break;
    case KILN_BERNOULLI:
        kiln_require(g, r->a >= 0 && r->a <= 1, "a probability is from 0 to 1, not %g", r->a);
        break;
    default:
        kiln_require(g, r->dtype == KILN_I32 || r->dtype == KILN_U8,
                     "raw bits need i32 or u8, not %s", kiln_dtype_name(r->dtype));
    }
}

const kiln_op kiln_op_random = {.shape = random_shape};
