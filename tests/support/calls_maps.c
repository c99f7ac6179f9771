/* Random calls of the ops that are bound by memory. */
#include "support/calls.h"

#include "graph/ops/update.h"
#include "runtime/params.h"

kiln_shape test_some_map(test_call *call)
{
    kiln_random *dice = call->dice;
    const bool large = call->round % 16 == 15;
    kiln_shape shape = {4, {test_between(dice, 1, 3)}};
    shape.dims[1] = test_one_in(dice, 2) ? test_between(dice, 1, 40)
                    : large              ? 32
                                         : TEST_ONE_OF(dice, 8, 16, 24, 32, 64, 96, 255, 520);
    const int longest = large ? 70 : shape.dims[1] > 100 ? 8 : 18;
    shape.dims[2] = test_between(dice, large ? 50 : 7, longest);
    shape.dims[3] = test_between(dice, large ? 50 : 7, longest);
    return shape;
}

/* Large enough to be cut into several tasks, along one axis or two. */
static kiln_shape long_tensor(kiln_random *dice)
{
    const int unit = TEST_ONE_OF(dice, 1, 4),
              length = test_between(dice, 17000, 40000) / unit * unit,
              side = test_between(dice, 130, 300) / unit * unit;
    const kiln_shape shapes[] = {KILN_SHAPE(length), KILN_SHAPE(2, length), KILN_SHAPE(length, 3),
                                 KILN_SHAPE(2, side, 432 - side)};
    return shapes[test_between(dice, 0, KILN_LENGTH(shapes) - 1)];
}

kiln_shape test_some_tensor(test_call *call)
{
    if (call->round % 5 == 4) return long_tensor(call->dice);
    if (!test_one_in(call->dice, 3)) return test_some_map(call);
    kiln_shape shape = {test_between(call->dice, 1, KILN_MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = test_between(call->dice, 1, shape.rank > 3 ? 4 : 20);
    return shape;
}

kiln_shape test_broadcast_from(test_call *call, kiln_shape shape)
{
    const int axes = test_one_in(call->dice, 2)   ? 0
                     : test_one_in(call->dice, 2) ? TEST_ONE_OF(call->dice, 0xc, 0xd)
                                                  : test_between(call->dice, 1, 63);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1) shape.dims[axis] = 1;
    return shape;
}

static int some_axis(test_call *call, kiln_shape shape)
{
    return shape.rank == 4 && test_one_in(call->dice, 2)
               ? 1
               : test_between(call->dice, 0, shape.rank - 1);
}

void test_moments_call(test_call *call)
{
    const kiln_shape shape = test_some_map(call);
    float *x = test_map(call, 0, shape);
    /* A mean far from zero, whose square could swamp the variance. */
    for (int64_t i = 0; call->round % 2 && i < kiln_shape_count(&shape); i++)
        x[i] = 6 + floorf(x[i] * 16) / 16;
}

static void add_statistics(test_call *call, int64_t channels)
{
    call->node.attr.norm.epsilon = 1e-5f;
    for (int i = KILN_NORM_GAMMA; i <= KILN_NORM_MEAN; i++)
        test_floats(call, i, KILN_SHAPE(channels), -1, 1, 24);
    test_floats(call, KILN_NORM_VARIANCE, KILN_SHAPE(channels), 0.5f, 2, 24);
}

void test_norm_call(test_call *call)
{
    const kiln_shape shape = test_some_map(call);
    test_map(call, KILN_NORM_X, shape);
    add_statistics(call, shape.dims[1]);
    call->node.attr.norm.activation = test_some_activation(call);
    call->node.attr.norm.own_moments = !test_one_in(call->dice, 3);
    if (call->node.op != KILN_OP_BATCH_NORM || test_one_in(call->dice, 3))
        test_map(call, KILN_NORM_RESIDUAL, shape);
    for (int i = KILN_NORM_DGAMMA; call->node.op == KILN_OP_NORM_GRAD && i <= KILN_NORM_DBETA; i++)
        test_floats(call, i, KILN_SHAPE(shape.dims[1]), -40, 40, 24);
}

void test_fold_call(test_call *call)
{
    const int channels = test_between(call->dice, 1, 300);
    add_statistics(call, channels);
    if (call->round % 2) test_floats(call, KILN_NORM_X, KILN_SHAPE(channels), -1, 1, 24);
}

void test_activation_call(test_call *call)
{
    const kiln_shape shape = call->round % 2 ? test_some_map(call) : test_some_tensor(call);
    call->node.attr.activation = test_some_activation(call);
    float *x = test_map(call, 0, shape);
    if (call->node.op == KILN_OP_ACTIVATION_GRAD) test_map(call, 1, shape);
    /* Past every bend, and far enough for a careless exponential to overflow. */
    for (int64_t i = 0; i < kiln_shape_count(&shape); i += 3)
        x[i] *= i % 999 || call->node.attr.activation.kind == KILN_EXPONENTIAL ? 4 : 64;
}

void test_binary_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    call->node.attr.binary = call->round % 2 ? call->round / 2 % KILN_BINARY_KINDS : KILN_ADD;
    const int smaller = !test_one_in(call->dice, 4) || call->node.attr.binary == KILN_PRELU;
    test_map(call, !smaller, shape);
    test_map(call, smaller, test_broadcast_from(call, shape));
    for (int i = 0; call->node.attr.binary >= KILN_DIVIDE_BY && i < 2; i++)
        for (int64_t j = 0; j < kiln_count(&call->in[i]); j++)
            kiln_store(&call->in[i], j, floor(kiln_load(&call->in[i], j)) + 0.5);
}

void test_fill_call(test_call *call)
{
    call->node.attr.result.shape = test_some_tensor(call);
    call->node.attr.result.value = call->round - 1;
    /* Having no operands, it would count as wide. */
    const kiln_value y = kiln_graph_add(&call->graph, &call->node);
    call->graph.values.items[y].wide = call->round % 2;
}

void test_dropout_call(test_call *call)
{
    test_map(call, 0, test_some_map(call));
    test_controls(call, 1);
    call->node.attr.dropout.probability = 0.3f;
    call->node.attr.dropout.stream = call->round;
}

void test_reduce_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    test_map(call, 0, shape);
    call->node.attr.reduce.kind = call->round % 3;
    call->node.attr.reduce.axes = shape.rank == 4 && !test_one_in(call->dice, 4)
                                      ? TEST_ONE_OF(call->dice, 0xc, 0xd)
                                      : test_between(call->dice, 1, (1 << shape.rank) - 1);
}

void test_softmax_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    test_map(call, 0, shape)[0] = 200;
    call->node.attr.axis = some_axis(call, shape);
}

static kiln_shape choose_pool(test_call *call)
{
    static const kiln_window usual[] = {
        {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {1, 1}},   {{2, 2}, {1, 1}, {1, 1}, {0, 0}, {1, 1}},
        {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}},   {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
        {{5, 5}, {1, 1}, {1, 1}, {2, 2}, {2, 2}},   {{13, 13}, {1, 1}, {1, 1}, {6, 6}, {6, 6}},
        {{17, 17}, {4, 4}, {1, 1}, {8, 8}, {8, 8}},
    };
    kiln_pool_attr *attr = &call->node.attr.pool;
    attr->kind = TEST_ONE_OF(call->dice, KILN_MAXIMUM, KILN_MAXIMUM, KILN_SUM, KILN_MEAN);
    attr->window =
        call->round % 2 ? test_odd_window(call->dice) : usual[call->round / 2 % KILN_LENGTH(usual)];
    return test_some_map(call);
}

void test_pool_call(test_call *call)
{
    test_map(call, 0, choose_pool(call));
    kiln_graph_add(&call->graph, &call->node);
    if (test_one_in(call->dice, 2)) call->node.out[1] = KILN_NONE;
}

void test_pool_grad_call(test_call *call)
{
    const kiln_shape x = choose_pool(call);
    kiln_pool_attr *attr = &call->node.attr.pool;
    const kiln_shape y = test_slide(&attr->window, x, x.dims[1]);
    attr->input_size[0] = (int)x.dims[2];
    attr->input_size[1] = (int)x.dims[3];
    test_map(call, 0, y);
    if (attr->kind != KILN_MAXIMUM) return;
    const int taps = attr->window.size[0] * attr->window.size[1];
    test_operand(call, 1, taps <= 256 ? KILN_U8 : KILN_I32, y);
    call->graph.values.items[call->node.in[1]].wide = false;
    for (int64_t i = 0; i < kiln_shape_count(&y); i++)
        kiln_store(&call->in[1], i, test_between(call->dice, 0, taps - 1));
}

void test_upsample_call(test_call *call)
{
    test_map(call, 0, test_some_map(call));
    for (int axis = 0; axis < 2; axis++)
        call->node.attr.factor[axis] = call->round % 2 ? test_between(call->dice, 1, 3) : 2;
}

void test_copy_call(test_call *call)
{
    call->node.attr.result.shape = test_some_tensor(call);
    test_map(call, 0, test_broadcast_from(call, call->node.attr.result.shape));
}

void test_reshape_call(test_call *call)
{
    const kiln_shape from = test_some_map(call);
    const int64_t *d = from.dims;
    const kiln_shape others[] = {KILN_SHAPE(d[0], d[1] * d[2] * d[3]),
                                 KILN_SHAPE(d[0], d[3], d[1], d[2]),
                                 KILN_SHAPE(d[0], 1, d[1], d[3], d[2])};
    test_map(call, 0, call->round % 2 ? from : others[call->round % 3]);
    call->node.attr.result.shape = call->round % 2 ? others[call->round % 3] : from;
}

void test_transpose_call(test_call *call)
{
    const kiln_shape shape = test_some_tensor(call);
    test_map(call, 0, shape);
    int *order = call->node.attr.order;
    for (int axis = 0; axis < shape.rank; axis++) {
        const int other = test_between(call->dice, 0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
}

void test_concat_call(test_call *call)
{
    kiln_shape shape = test_some_tensor(call);
    const int axis = call->node.attr.axis = some_axis(call, shape);
    for (int i = 0, parts = TEST_ONE_OF(call->dice, 2, 3, KILN_MAX_INPUTS); i < parts; i++) {
        test_map(call, i, shape);
        shape.dims[axis] = test_between(call->dice, 1, axis == 1 ? 20 : 3);
    }
}

void test_slice_call(test_call *call)
{
    kiln_shape shape = test_some_tensor(call);
    const int axis = some_axis(call, shape), whole = (int)shape.dims[axis];
    const int start = test_between(call->dice, 0, whole - 1),
              step = TEST_ONE_OF(call->dice, 1, 1, 1, 2, -1);
    const int part =
        test_between(call->dice, 1, step < 0 ? start + 1 : KILN_CEIL_DIV(whole - start, step));
    const bool spreads = call->node.op == KILN_OP_SPREAD;
    call->node.attr.slice = (kiln_slice_attr){axis, start, step, spreads ? whole : part};
    shape.dims[axis] = spreads ? part : whole;
    test_map(call, 0, shape);
}

static void add_update_operands(test_call *call, float least_average)
{
    const int blocks = test_between(call->dice, 1, 700);
    const kiln_shape shape = KILN_SHAPE(blocks, KILN_PARAM_BLOCK);
    test_floats(call, KILN_UPDATE_GRADIENTS, shape, -1, 1, 24);
    for (int i = KILN_UPDATE_WEIGHTS; i <= KILN_UPDATE_AVERAGE - (call->round % 5 == 4); i++)
        test_floats(call, i, shape, i == KILN_UPDATE_AVERAGE ? least_average : -1, 1, 24);
    kiln_rule *rules =
        test_operand(call, KILN_UPDATE_RULES, KILN_U8, KILN_SHAPE(blocks * sizeof *rules));
    for (int i = 0; i < blocks; i++)
        rules[i] = (kiln_rule){test_between(call->dice, KILN_KEEP, KILN_TRACK_FRESH), i % 5,
                               i % 2 ? 1 : 0.5f, i % 3 > 0};
}

void test_update_call(test_call *call)
{
    add_update_operands(call, -1);
    if (call->round % 2)
        test_floats(call, KILN_UPDATE_SQUARES, call->in[KILN_UPDATE_WEIGHTS].shape, 0.1f, 1, 24);
    test_controls(call, KILN_UPDATE_CONTROLS);
}

void test_descend_call(test_call *call)
{
    add_update_operands(call, 0.1f);
    kiln_descent *d = test_operand(call, KILN_UPDATE_CONTROLS, KILN_U8, KILN_SHAPE(sizeof *d));
    const double add_squares = kiln_present(&call->in[KILN_UPDATE_AVERAGE]) ? 0.01 : 0;
    *d = (kiln_descent){0.1,  0.05, 0.01,           0.9, 0.1, 0.99, add_squares, 1.5,
                        1e-8, 0.1,  call->round & 1};
}

/* Each op is set to double one value, or to add it to itself. */
void test_large_call(test_call *call)
{
    kiln_shape shape = test_some_map(call);
    shape.dims[2] = shape.dims[3] = 8;
    const int64_t channels = shape.dims[1], pixels = kiln_shape_count(&shape) / channels;
    const int64_t at = channels * (2 * test_between(call->dice, 1, (int)pixels / 2) - 1) - 1;
    const float half = (call->round & 2 ? -1.f : 1.f) * (call->round % 2 ? 24576.f : 40960.f);
    float *x = test_map(call, 0, shape);
    x[at] = half;
    kiln_attr *attr = &call->node.attr;
    switch (call->node.op) {
    case KILN_OP_BINARY: test_map(call, 1, shape)[at] = half; break;
    case KILN_OP_ACTIVATION: attr->activation = (kiln_activation){KILN_AFFINE, 2}; break;
    case KILN_OP_BATCH_NORM:
        add_statistics(call, channels);
        kiln_store(&call->in[KILN_NORM_GAMMA], channels - 1, 2);
        kiln_store(&call->in[KILN_NORM_VARIANCE], channels - 1, 1);
        break;
    case KILN_OP_POOL:
        attr->pool = (kiln_pool_attr){kiln_square_window(2, 2, 0), KILN_SUM};
        x[at + channels] = half;
        break;
    case KILN_OP_REDUCE:
        attr->reduce.kind = KILN_SUM;
        attr->reduce.axes = 0xc;
        x[at + channels] = half;
        break;
    default: /* a copy, which overflows only from float32 */
        attr->result.shape = shape;
        x[at] *= 2;
        kiln_keep_precise(&call->graph, call->node.in[0]);
    }
}
