#include "support/networks.h"

#include "graph/autodiff.h"
#include "support/calls.h"

enum { LAYERS = 12, HEIGHT = 8, WIDTH = 6, MOST_CHANNELS = 64 };

typedef struct maker {
    kiln_graph *g;
    kiln_params *params;
    kiln_random dice;
    /* Rounding decides the side of a kink, and with it the gradient, so those need smooth ops. */
    bool smooth;
    kiln_value maps[LAYERS + 1];
    int count;
} maker;

static kiln_value parameter(maker *m, kiln_param_role role, kiln_shape shape)
{
    const int index = kiln_params_add(m->params, &(kiln_param){.shape = shape, .role = role});
    return kiln_graph_parameter(m->g, index, shape);
}

static kiln_value some_map(maker *m)
{
    return m
        ->maps[test_one_in(&m->dice, 2) ? m->count - 1 : test_between(&m->dice, 0, m->count - 1)];
}

static kiln_value some_map_beside(maker *m, kiln_value x)
{
    for (;;) {
        const kiln_value other = some_map(m);
        if (kiln_dim(m->g, other, 2) == kiln_dim(m->g, x, 2)) return other;
    }
}

static kiln_value activate(maker *m, kiln_value x)
{
    const int kind =
        TEST_ONE_OF(&m->dice, KILN_LEAKY, KILN_LEAKY, KILN_SWISH, KILN_MISH, KILN_TANH);
    return kiln_apply(m->g, x,
                      test_activation(m->smooth && kind == KILN_LEAKY ? KILN_AFFINE : kind));
}

static kiln_value normalise(maker *m, kiln_value x)
{
    const kiln_shape channels = KILN_SHAPE(kiln_dim(m->g, x, 1));
    const kiln_value gamma = parameter(m, KILN_PARAM_OFFSET, channels),
                     beta = parameter(m, KILN_PARAM_OFFSET, channels),
                     stored = parameter(m, KILN_PARAM_STATISTIC, channels);
    const kiln_moments moments =
        test_one_in(&m->dice, 2) ? kiln_moments_of(m->g, x) : (kiln_moments){stored, stored};
    /* So large an epsilon keeps a nearly constant channel from magnifying its rounding. */
    return kiln_batch_norm(m->g, x, gamma, beta, moments, 0.1f);
}

static kiln_value convolve(maker *m, kiln_value x, int64_t channels, int stride)
{
    const int size = TEST_ONE_OF(&m->dice, 1, 1, 3);
    const int groups =
        kiln_dim(m->g, x, 1) == channels && test_one_in(&m->dice, 3) ? (int)channels : 1;
    kiln_value filters = parameter(m, KILN_PARAM_WEIGHT,
                                   KILN_SHAPE(channels, kiln_dim(m->g, x, 1) / groups, size, size));
    if (test_one_in(&m->dice, 8)) filters = kiln_affine(m->g, filters, -1, 0);
    const kiln_value bias = test_one_in(&m->dice, 2)
                                ? parameter(m, KILN_PARAM_OFFSET, KILN_SHAPE(channels))
                                : KILN_NONE;
    kiln_value y =
        kiln_conv(m->g, x, filters, bias, kiln_square_window(size, stride, size / 2), groups);
    if (test_one_in(&m->dice, 2)) y = normalise(m, y);
    return test_one_in(&m->dice, 3) ? y : activate(m, y);
}

static int some_channels(maker *m)
{
    return TEST_ONE_OF(&m->dice, 3, 5, 8, 8, 12, 16, 16);
}

static kiln_value residual(maker *m, kiln_value x)
{
    const kiln_value branch = convolve(m, some_map_beside(m, x), kiln_dim(m->g, x, 1), 1);
    const bool first = test_one_in(&m->dice, 2);
    const kiln_value sum = kiln_binary(m->g, KILN_ADD, first ? branch : x, first ? x : branch);
    return test_one_in(&m->dice, 2) ? activate(m, sum) : sum;
}

static kiln_value join(maker *m, kiln_value x)
{
    kiln_value parts[4] = {x};
    int count = 1;
    for (int64_t channels = kiln_dim(m->g, x, 1), most = test_between(&m->dice, 2, 4);
         count < most && channels < MOST_CHANNELS / 2; count++) {
        kiln_shape learnt = kiln_shape_of(m->g, x);
        learnt.dims[1] = 8;
        parts[count] = test_one_in(&m->dice, 8)
                           ? activate(m, parameter(m, KILN_PARAM_OFFSET, learnt))
                           : some_map_beside(m, x);
        channels += kiln_dim(m->g, parts[count], 1);
    }
    return kiln_concat(m->g, parts, count, 1);
}

static kiln_value slice(maker *m, kiln_value x)
{
    const int channels = (int)kiln_dim(m->g, x, 1);
    const int unit = TEST_ONE_OF(&m->dice, 1, 8, 8),
              start = test_between(&m->dice, 0, channels - 1) / unit * unit;
    const int length = test_one_in(&m->dice, 2) ? 8 : test_between(&m->dice, 1, channels);
    return kiln_slice(m->g, x, 1, start, KILN_MIN(length, channels - start));
}

static kiln_value resize(maker *m, kiln_value x)
{
    if (kiln_dim(m->g, x, 2) < HEIGHT) return kiln_upsample(m->g, x, 2, 2);
    if (test_one_in(&m->dice, 2)) return convolve(m, x, some_channels(m), 2);
    return kiln_pool(m->g, m->smooth ? KILN_MEAN : KILN_MAXIMUM, x, kiln_square_window(2, 2, 0));
}

/* Scales each channel by a gate made from its mean, by way of views that are not maps. */
static kiln_value gate(maker *m, kiln_value x)
{
    const kiln_value means = kiln_reduce(m->g, KILN_MEAN, x, 0xc);
    const kiln_shape shape = kiln_shape_of(m->g, means);
    kiln_value flat = kiln_reshape(m->g, means, KILN_SHAPE(shape.dims[0], shape.dims[1]));
    flat = kiln_reshape(m->g, flat, KILN_SHAPE(kiln_shape_count(&shape)));
    flat = kiln_apply(m->g, flat, test_activation(KILN_LOGISTIC));
    return kiln_binary(m->g, KILN_MULTIPLY, x, kiln_reshape(m->g, flat, shape));
}

static kiln_value some_layer(maker *m)
{
    const kiln_value x = some_map(m);
    switch (test_between(&m->dice, 0, 13)) {
    case 0: return activate(m, normalise(m, x));
    case 1: return gate(m, x);
    case 2: return resize(m, x);
    case 3: return kiln_binary(m->g, KILN_ADD, x, test_one_in(&m->dice, 2) ? x : normalise(m, x));
    case 4:
    case 5: return residual(m, x);
    case 6:
    case 7: return slice(m, x);
    case 8:
    case 9:
    case 10: return join(m, x);
    default: return convolve(m, x, some_channels(m), 1);
    }
}

static void add_gradients(maker *m)
{
    kiln_graph *g = m->g;
    kiln_gradient seeds[LAYERS], wanted[8 * LAYERS] = {{m->maps[0]}};
    const int outputs = (int)g->outputs.count;
    for (int i = 0; i < outputs; i++) {
        const kiln_value y = g->outputs.items[i];
        seeds[i] = (kiln_gradient){y, kiln_graph_input(g, KILN_F32, kiln_shape_of(g, y))};
    }
    int count = 1;
    for (int i = 0; i < (int)m->params->list.count; i++)
        if (m->params->list.items[i].role != KILN_PARAM_STATISTIC)
            wanted[count++].value = kiln_graph_parameter(g, i, m->params->list.items[i].shape);
    kiln_differentiate(g, seeds, outputs, wanted, count);
    for (int i = 0; i < count; i++)
        if (wanted[i].gradient)
            kiln_graph_output(g, i ? kiln_keep_wide(g, wanted[i].gradient) : wanted[i].gradient);
}

void test_network_make(test_network *network, uint32_t seed, bool backward)
{
    kiln_error err;
    kiln_graph_init(&network->graph);
    kiln_params_init(&network->params);
    maker m = {&network->graph, &network->params, test_dice(backward, seed), backward, .count = 1};
    m.maps[0] = kiln_graph_input(m.g, KILN_F32, KILN_SHAPE(2, some_channels(&m), HEIGHT, WIDTH));
    while (m.count <= LAYERS) {
        const kiln_value y = some_layer(&m);
        if (test_one_in(&m.dice, 12)) kiln_keep_wide(m.g, y);
        if (test_one_in(&m.dice, 12)) kiln_keep_precise(m.g, y);
        m.maps[m.count++] = y;
    }
    kiln_graph_output(m.g, m.maps[LAYERS]);
    for (int i = test_between(&m.dice, 1, 4); i > 0; i--)
        kiln_graph_output(
            m.g, m.maps[test_between(&m.dice, test_one_in(&m.dice, 4) ? 0 : LAYERS / 2, LAYERS)]);
    if (backward) add_gradients(&m);
    assert_ok(kiln_graph_check(m.g, &err));
    assert_ok(kiln_params_allocate(m.params, &err));
    test_network_shuffle(network, &m.dice);
}

void test_network_release(test_network *network)
{
    kiln_graph_release(&network->graph);
    kiln_params_release(&network->params);
}

void test_network_shuffle(test_network *network, kiln_random *dice)
{
    kiln_params *params = &network->params;
    for (const kiln_param *p = params->list.items; p < params->list.items + params->list.count;
         p++) {
        const int64_t count = kiln_shape_count(&p->shape), terms = count / p->shape.dims[0];
        const float high = p->role == KILN_PARAM_WEIGHT ? 1.7f / sqrtf((float)terms) : 1;
        for (int64_t i = 0; i < count; i++)
            params->host[p->offset + i] =
                kiln_random_uniform(dice, p->role == KILN_PARAM_STATISTIC ? 0.5f : -high, high);
    }
    kiln_params_changed(params, nullptr);
}
