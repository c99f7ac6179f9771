/* Random calls of the ops that general networks need and detectors do not. */
#include "support/calls.h"

static void make_positive(test_call *call, int operand)
{
    for (int64_t i = 0; i < kiln_count(&call->in[operand]); i++)
        kiln_store(&call->in[operand], i,
                   ceil(fabs(kiln_load(&call->in[operand], i)) * 32) / 32 + 0.25);
}

void test_function_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    call->node.attr.function = call->round / 2 % KILN_FUNCTION_KINDS;
    test_map(call, 0, shape);
    if (call->node.attr.function <= KILN_SQUARE_ROOT) make_positive(call, 0);
    if (call->round % 2) test_map(call, 1, shape);
}

void test_power_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    call->node.attr.power = call->round % 3;
    test_map(call, 0, shape);
    make_positive(call, 0);
    test_map(call, 1, test_broadcast_from(call, shape));
}

void test_random_call(test_call *call)
{
    const kiln_distribution distribution = call->round % 2 ? KILN_GAUSSIAN : call->round / 2 % 4;
    call->node.attr.random = (kiln_random_attr){
        call->round % 3 ? KILN_SHAPE(test_between(call->dice, 1, 40000)) : test_some_tensor(call),
        distribution == KILN_BITS ? KILN_I32 : KILN_F32,
        distribution,
        0.25,
        1.5,
        0x123456789u * call->round};
}

void test_matmul_call(test_call *call)
{
    kiln_random *dice = call->dice;
    const int rank = TEST_ONE_OF(dice, 2, 2, 3, 4, 5), longest = rank == 2 ? 150 : 30;
    const int depth = test_between(dice, 1, call->round % 5 ? 40 : 700);
    kiln_shape batch = {rank};
    for (int axis = 0; axis < rank - 2; axis++)
        batch.dims[axis] = test_between(dice, 1, 3);
    for (int i = 0; i < 2; i++) {
        kiln_shape shape = test_broadcast_from(call, batch);
        const bool transposed = call->node.attr.transposed[i] = call->round >> i & 1;
        const bool depth_last = transposed == (i == 1);
        shape.dims[rank - 1 - depth_last] = test_between(dice, 1, longest);
        shape.dims[rank - 2 + depth_last] = depth;
        test_map(call, i, shape);
    }
}

void test_layer_norm_call(test_call *call)
{
    kiln_shape shape = test_some_tensor(call);
    if (call->round % 2)
        shape = KILN_SHAPE(3, test_between(call->dice, 1, 9), test_between(call->dice, 1, 300));
    const int axis = test_between(call->dice, 0, shape.rank - 1);
    call->node.attr.layer_norm.axis = axis;
    call->node.attr.layer_norm.epsilon = 1e-3;
    test_map(call, 0, shape);
    for (int i = 0; i < axis; i++)
        shape.dims[i] = 1;
    for (int i = 1; i <= 2; i++)
        if (!test_one_in(call->dice, 3))
            test_floats(call, i, call->round % 4 ? shape : test_broadcast_from(call, shape), -1, 1,
                        24);
    kiln_graph_add(&call->graph, &call->node);
    if (test_one_in(call->dice, 2)) call->node.out[1] = KILN_NONE;
}

void test_lrn_call(test_call *call)
{
    const kiln_shape shape = call->round % 4 == 3 ? KILN_SHAPE(2, 11, 5) : test_some_map(call);
    call->node.attr.lrn =
        (kiln_lrn_attr){TEST_ONE_OF(call->dice, 1, 3, 4, 5), 0.5, call->round % 2 ? 0.75 : 0.6, 2};
    test_map(call, 0, shape);
    if (call->node.op == KILN_OP_LRN_GRAD) test_map(call, 1, shape);
}

/* Some indices repeat, some are negative and some are out of range. A fit draws floats from bytes.
 */
void test_gather_call(test_call *call)
{
    kiln_shape shape = test_some_tensor(call);
    const bool draws_batch = call->node.op == KILN_OP_GATHER && call->round % 4 == 3;
    const int axis = draws_batch ? 0 : test_between(call->dice, 0, shape.rank - 1);
    const int length = (int)shape.dims[axis], count = test_between(call->dice, 1, 12);
    call->node.attr.gather.axis = axis;
    call->node.attr.gather.length = length;
    if (call->node.op == KILN_OP_GATHER_GRAD) shape.dims[axis] = count;
    uint8_t *bytes = draws_batch ? test_operand(call, 0, KILN_U8, shape) : nullptr;
    for (int64_t i = 0; bytes && i < kiln_shape_count(&shape); i++)
        bytes[i] = (uint8_t)test_between(call->dice, 0, 255);
    if (!bytes) test_map(call, 0, shape);
    test_operand(call, 1, call->round % 2 ? KILN_I32 : KILN_I64, KILN_SHAPE(count));
    for (int i = 0; i < count; i++)
        kiln_store(&call->in[1], i, test_between(call->dice, -length - 1, length));
    if (!draws_batch) return;
    const kiln_value batch = kiln_graph_add(&call->graph, &call->node);
    call->graph.values.items[batch].dtype = KILN_F32;
}

void test_resize_call(test_call *call)
{
    const kiln_shape shape = test_some_map(call);
    kiln_resize_attr *r = &call->node.attr.resize;
    test_map(call, 0, shape);
    r->nearest = call->round % 4 == 3;
    for (int i = 0; i < 2; i++) {
        r->size[i] = test_between(call->dice, 1, 20);
        const double ratio = (double)shape.dims[2 + i] / r->size[i];
        r->step[i] = call->node.op == KILN_OP_RESIZE ? ratio : 1 / ratio;
        r->origin[i] = call->round % 2 ? 0 : (r->step[i] - 1) / 2;
    }
}
