/* Random calls of the three convolution ops, each made from the forward convolution behind it. */
#include "support/calls.h"

enum { MOST_PRODUCTS = 20 * 1000 * 1000, LEAST_SIDE = 7 };

typedef struct layer {
    kiln_shape x;
    int filters, groups;
    kiln_window window;
} layer;

static kiln_shape filters_of(const layer *l)
{
    return KILN_SHAPE(l->filters, l->x.dims[1] / l->groups, l->window.size[0], l->window.size[1]);
}

static int64_t products(const layer *l)
{
    const kiln_shape y = test_slide(&l->window, l->x, 1), filters = filters_of(l);
    return kiln_shape_count(&y) * kiln_shape_count(&filters);
}

static void add_epilogue(test_call *call, kiln_shape y)
{
    kiln_conv_attr *attr = &call->node.attr.conv;
    const kiln_shape channels = KILN_SHAPE(y.dims[1]);
    attr->activation = test_some_activation(call);
    if (!test_one_in(call->dice, 4)) test_floats(call, KILN_CONV_BIAS, channels, -1, 1, 24);
    if (test_one_in(call->dice, 2)) test_floats(call, KILN_CONV_SCALE, channels, 0.5f, 1.5f, 3);
    if (!test_one_in(call->dice, 3)) return;
    test_map(call, KILN_CONV_RESIDUAL, y);
    if (test_one_in(call->dice, 2))
        attr->after = (kiln_activation){KILN_LEAKY, test_one_in(call->dice, 2) ? 0.1f : 0};
}

/* Returns the shape of the map that the op writes. */
static kiln_shape add_operands(test_call *call, const layer *l)
{
    const kiln_shape y = test_slide(&l->window, l->x, l->filters), filters = filters_of(l);
    const bool transposed = call->node.op == KILN_OP_CONV_TRANSPOSE;
    call->node.attr.conv = (kiln_conv_attr){l->window, l->groups,
                                            .output_size = {(int)l->x.dims[2], (int)l->x.dims[3]}};
    test_map(call, KILN_CONV_X, transposed ? y : l->x);
    if (call->node.op == KILN_OP_CONV_FILTER_GRAD) {
        test_map(call, 1, y);
    } else {
        const int64_t terms = kiln_shape_count(&filters) / (transposed ? l->x : y).dims[1];
        const float bound = 1.5f / sqrtf((float)terms);
        test_floats(call, KILN_CONV_FILTERS, filters, -bound, bound, 5);
    }
    return transposed ? l->x : y;
}

static void make(test_call *call, const layer *l)
{
    const kiln_shape result = add_operands(call, l);
    if (call->node.op == KILN_OP_CONV_FILTER_GRAD) return;
    if (call->node.op == KILN_OP_CONV_TRANSPOSE && test_one_in(call->dice, 2)) {
        /* As in a backward pass: at most the sum with another gradient. */
        if (test_one_in(call->dice, 2)) test_map(call, KILN_CONV_RESIDUAL, result);
    } else if (call->node.op == KILN_OP_CONV && call->round % 4 == 2) {
        const kiln_moments moments =
            kiln_moments_of(&call->graph, kiln_graph_add(&call->graph, &call->node));
        call->node.out[1] = moments.mean;
        call->node.out[2] = moments.variance;
    } else {
        add_epilogue(call, result);
    }
}

static int usual_channels(kiln_random *dice)
{
    return TEST_ONE_OF(dice, 16, 24, 32, 32, 48, 64, 64, 64, 96, 128, 128, 192, 255, 256);
}

static layer usual_layer(test_call *call)
{
    kiln_random *dice = call->dice;
    const bool stem = call->round % 9 == 4;
    const int size = stem ? 3 : TEST_ONE_OF(dice, 1, 3, 3);
    const int stride = size == 3 ? TEST_ONE_OF(dice, 1, 1, 2) : TEST_ONE_OF(dice, 1, 1, 1, 1, 2);
    for (;;) {
        layer l = {{4, {test_between(dice, 1, 4)}}, .groups = 1};
        l.window = kiln_square_window(size, stem ? 1 + call->round % 2 : stride, size / 2);
        l.filters = stem ? TEST_ONE_OF(dice, 16, 32, 32, 64) : usual_channels(dice);
        l.x.dims[1] = stem ? 3 : usual_channels(dice);
        l.x.dims[2] = test_between(dice, 9, 44);
        l.x.dims[3] = test_between(dice, 9, 56);
        /* Shrinking before giving up keeps the deep layers in the draw. */
        while (products(&l) > MOST_PRODUCTS && l.x.dims[0] > 1)
            l.x.dims[0]--;
        while (products(&l) > MOST_PRODUCTS && l.x.dims[2] * l.x.dims[3] > 150)
            l.x.dims[l.x.dims[2] > l.x.dims[3] ? 2 : 3]--;
        if (products(&l) <= MOST_PRODUCTS) return l;
    }
}

void test_layer_conv(test_call *call)
{
    const layer l = usual_layer(call);
    make(call, &l);
}

/* As in ResNeXt and its kin. */
void test_grouped_conv(test_call *call)
{
    kiln_random *dice = call->dice;
    const int count = TEST_ONE_OF(dice, 4, 8, 16, 32, 64),
              depth = call->round % 3 ? count : TEST_ONE_OF(dice, 2, 8, 24);
    const int groups = test_between(dice, 2, KILN_MAX(3, 160 / count)),
              size = TEST_ONE_OF(dice, 1, 3, 3);
    const layer l = {
        KILN_SHAPE(test_between(dice, 1, 2), (int64_t)groups * depth,
                   test_between(dice, LEAST_SIDE, 14), test_between(dice, LEAST_SIDE, 14)),
        groups * count, groups,
        kiln_square_window(size, size == 3 ? TEST_ONE_OF(dice, 1, 1, 2) : 1, size / 2)};
    make(call, &l);
}

void test_depthwise_conv(test_call *call)
{
    kiln_random *dice = call->dice;
    const int channels = TEST_ONE_OF(dice, 4, 8, 16, 24, 40), size = 3 + call->round % 3 * 2;
    layer l = {KILN_SHAPE(test_between(dice, 1, 2), channels, test_between(dice, LEAST_SIDE, 15),
                          test_between(dice, LEAST_SIDE, 21)),
               channels, channels, kiln_square_window(size, 1 + call->round % 2, size / 2)};
    if (test_one_in(dice, 3)) l.window.pad_before[1] = test_between(dice, 0, size - 1);
    make(call, &l);
}

static layer odd_layer(test_call *call)
{
    kiln_random *dice = call->dice;
    layer l = {{4, {test_between(dice, 1, 3)}}, .groups = 1, .window = test_odd_window(dice)};
    l.x.dims[2] = test_between(dice, LEAST_SIDE, 20);
    l.x.dims[3] = test_between(dice, LEAST_SIDE, 24);
    int depth = test_between(dice, 1, 40), count = test_between(dice, 1, 70);
    switch (test_between(dice, 0, 7)) {
    case 0:
        l.groups = test_between(dice, 2, 4), depth = 1 + depth / 3, count = 1 + count / 3;
        break;
    case 1: l.groups = test_between(dice, 2, 4), depth = 8, count = 16; break;
    case 2: l.groups = count, depth = 1, count = TEST_ONE_OF(dice, 1, 1, 1, 2); break;
    case 3: /* depthwise, as in mobile networks */
        l.groups = usual_channels(dice), depth = count = 1;
        l.window.size[0] = TEST_ONE_OF(dice, 3, 3, 5);
        l.window =
            kiln_square_window(l.window.size[0], test_between(dice, 1, 2), l.window.size[0] / 2);
        break;
    case 4: /* a connected layer, or a map smaller than its window */
        l.x.dims[2] = test_between(dice, 1, 4), l.x.dims[3] = test_between(dice, 1, 4);
        l.window = test_one_in(dice, 2)
                       ? kiln_square_window(3, test_between(dice, 1, 2), 1)
                       : (kiln_window){{(int)l.x.dims[2], (int)l.x.dims[3]}, {1, 1}, {1, 1}};
        depth *= 8;
        break;
    default: break;
    }
    l.x.dims[1] = depth * l.groups;
    l.filters = count * l.groups;
    return l;
}

void test_odd_conv(test_call *call)
{
    layer l;
    do
        l = odd_layer(call);
    while (products(&l) > MOST_PRODUCTS / 10);
    make(call, &l);
}

/* More tiles than a GPU has multiprocessors. */
void test_long_conv(test_call *call)
{
    make(call, &(layer){KILN_SHAPE(2, call->round ? 16 : 32, 131, 153), call->round ? 16 : 32, 1,
                        kiln_square_window(1, 1, 0)});
}

/* The ends of real networks: filters that outweigh their maps, and rows of hundreds of pixels. */
void test_extreme_conv(test_call *call)
{
    const layer layers[] = {
        {KILN_SHAPE(1, 384, 7, 7), 96, 1, kiln_square_window(3, 1, 1)},
        {KILN_SHAPE(1, 1024, 6, 7), 255, 1, kiln_square_window(1, 1, 0)},
        {KILN_SHAPE(1, 128, 8, 9), 512, 1, kiln_square_window(3, 2, 1)},
        {KILN_SHAPE(1, 512, 2, 3), 512, 1, kiln_square_window(3, 1, 1)},
        {KILN_SHAPE(1, 32, 4, 421), 32, 1, kiln_square_window(3, 1, 1)},
        {KILN_SHAPE(2, 3, 9, 640), 32, 1, kiln_square_window(3, 2, 1)},
    };
    make(call, &layers[call->round % KILN_LENGTH(layers)]);
}

void test_large_conv(test_call *call)
{
    const int kind = call->round / 2;
    const int channels = TEST_ONE_OF(call->dice, 32, 64), size = kind == 0 ? 1 : 3;
    const layer l = {KILN_SHAPE(1, kind == 3 ? 3 : channels, 13, 15), kind == 4 ? channels : 40,
                     kind == 4 ? channels : 1,
                     kiln_square_window(size, kind == 2 ? 2 : 1, size / 2)};
    add_operands(call, &l);
    /* The centre tap of one filter meets the last channel of a pixel that every stride visits. */
    const kiln_view *x = &call->in[KILN_CONV_X], *filters = &call->in[KILN_CONV_FILTERS];
    const int64_t row = 2 * test_between(call->dice, 0, 6),
                  column = 2 * test_between(call->dice, 0, 7);
    kiln_store(x, kiln_offset4(x, 0, x->shape.dims[1] - 1, row, column), 256);
    kiln_store(filters,
               kiln_offset4(filters, l.filters - 1, filters->shape.dims[1] - 1, size / 2, size / 2),
               (kind % 2 ? -1 : 1) * (call->round % 2 ? 192 : 512));
}
