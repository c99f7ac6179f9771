#include "support/calls.h"

#include "math/controls.h"
#include "runtime/device.h"

#include <stdlib.h>

static kiln_view host_view(kiln_dtype dtype, const kiln_shape *shape, int byte)
{
    kiln_view view = kiln_view_native(nullptr, dtype, shape, 0);
    view.data = malloc(kiln_view_bytes(&view));
    assert_that(view.data, "out of memory");
    memset(view.data, byte, kiln_view_bytes(&view));
    return view;
}

void *test_operand(test_call *call, int operand, kiln_dtype dtype, kiln_shape shape)
{
    call->node.in[operand] =
        kiln_keep_wide(&call->graph, kiln_graph_input(&call->graph, dtype, shape));
    call->in[operand] = host_view(dtype, &shape, 0);
    return call->in[operand].data;
}

static float with_bits(float value, int bits)
{
    const uint32_t kept = kiln_bits_of_float(value) >> (24 - bits) << (24 - bits);
    return fabsf(value) < 0x1p-12f ? 0 : kiln_float_of_bits(kept);
}

float *test_floats(test_call *call, int operand, kiln_shape shape, float low, float high, int bits)
{
    float *values = test_operand(call, operand, KILN_F32, shape);
    for (int64_t i = 0, count = kiln_shape_count(&shape); i < count; i++) {
        const float value = kiln_random_uniform(call->dice, low, high);
        values[i] = call->coarse ? with_bits(value, bits) : value;
    }
    return values;
}

float *test_map(test_call *call, int operand, kiln_shape shape)
{
    float *values = test_floats(call, operand, shape, -2, 2, 8);
    call->graph.values.items[call->node.in[operand]].wide = false;
    return values;
}

void test_controls(test_call *call, int operand)
{
    kiln_controls *c = test_operand(call, operand, KILN_U8, KILN_SHAPE(sizeof *c));
    *c = (kiln_controls){.seed = 77,
                         .step = 1 + call->round,
                         .first_sample = 3,
                         .rate = 0.1f,
                         .momentum = 0.9f,
                         .decay = 0.05f,
                         .tracking = 0.1f,
                         .fresh_tracking = 0.5f,
                         .averaging = call->round % 3 ? 0.25f : 0,
                         .smoothing = 0.99f,
                         .unbias = 1.5f,
                         .epsilon = 1e-6f,
                         .gathers = call->round % 4 == 2,
                         .first_pass = call->round & 4};
}

kiln_activation test_activation(kiln_activation_kind kind)
{
    switch (kind) {
    case KILN_LEAKY: return (kiln_activation){kind, 0.1f};
    case KILN_AFFINE: return (kiln_activation){kind, -1.5f, 0.25f};
    case KILN_CLIP: return (kiln_activation){kind, 0, 1.5f};
    case KILN_ELU: return (kiln_activation){kind, 1.6732f, 1.0507f};
    default: return (kiln_activation){kind};
    }
}

kiln_activation test_some_activation(test_call *call)
{
    if (call->round % 2) return test_activation(call->round / 2 % KILN_ACTIVATION_KINDS);
    if (test_one_in(call->dice, 7)) return (kiln_activation){KILN_LEAKY, 0};
    return test_activation(TEST_ONE_OF(call->dice, KILN_LINEAR, KILN_LEAKY, KILN_LEAKY, KILN_SWISH,
                                       KILN_MISH, KILN_LOGISTIC));
}

kiln_window test_odd_window(kiln_random *dice)
{
    kiln_window w;
    for (int axis = 0; axis < 2; axis++) {
        const bool square = axis && !test_one_in(dice, 3);
        w.size[axis] = square ? w.size[0] : TEST_ONE_OF(dice, 1, 2, 3, 3, 3, 5, 7);
        w.stride[axis] = square ? w.stride[0] : TEST_ONE_OF(dice, 1, 1, 1, 2, 2, 3);
        w.dilation[axis] = w.size[axis] <= 3 && test_one_in(dice, 6) ? 2 : 1;
        w.pad_before[axis] = test_between(dice, 0, w.size[axis] / 2);
        w.pad_after[axis] =
            test_one_in(dice, 3) ? test_between(dice, 0, w.size[axis] / 2) : w.pad_before[axis];
    }
    return w;
}

kiln_shape test_slide(const kiln_window *window, kiln_shape x, int64_t channels)
{
    kiln_graph g = {};
    kiln_shape y = x;
    y.dims[1] = channels;
    assert_that(kiln_slide_window(&g, window, &x, &y), "%s", g.error.message);
    return y;
}

static void run_reference(const kiln_call *call, kiln_device *cpu)
{
    kiln_error err;
    kiln_offers offers;
    kiln_device_offers(cpu, call, &offers);
    const kiln_launch launch = {*call, offers.tactics[offers.count - 1]};
    assert_string_equal(launch.tactic.kernel->name, "reference");
    assert_ok(launch.tactic.kernel->run(cpu->context, &launch, &err));
}

void test_call_make(test_call *call, test_generator *generate, kiln_device *cpu)
{
    kiln_error err;
    kiln_graph_init(&call->graph);
    generate(call);
    if (!call->node.out[0]) kiln_graph_add(&call->graph, &call->node);
    assert_ok(kiln_graph_check(&call->graph, &err));

    kiln_call host = kiln_graph_call(&call->graph, &call->node);
    for (int i = 0; i < KILN_MAX_INPUTS; i++) {
        host.in[i] = call->in[i];
        if (!kiln_present(&host.in[i]) || !(kiln_op_of(host.op)->changed_inputs >> i & 1)) continue;
        host.in[i] = call->expected[i] = host_view(host.in[i].dtype, &host.in[i].shape, 0);
        kiln_view_copy(&host.in[i], &call->in[i]);
    }
    for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
        if (kiln_present(&host.out[i]))
            host.out[i] = call->expected[KILN_MAX_INPUTS + i] =
                host_view(host.out[i].dtype, &host.out[i].shape, TEST_UNWRITTEN);
    run_reference(&host, cpu);
}

void test_call_release(test_call *call)
{
    for (int i = 0; i < KILN_LENGTH(call->in); i++)
        free(call->in[i].data);
    for (int i = 0; i < KILN_LENGTH(call->expected); i++)
        free(call->expected[i].data);
    kiln_graph_release(&call->graph);
}
