/* Layers that run together in bands must give the very bits that they give one by one. */
#include "plan/internal.h"
#include "support/graphs.h"
#include "support/pictures.h"
#include "vision/frames.h"

#include <kiln/stream.h>

#include <stdlib.h>

enum { STACKS = 60, LAYERS = 7 };

typedef struct stack {
    kiln_graph graph;
    kiln_params params;
    kiln_random dice;
} stack;

static kiln_value add_conv(stack *s, kiln_value x, int count, int groups, kiln_window window)
{
    kiln_graph *g = &s->graph;
    const kiln_param filters = {
        .shape = KILN_SHAPE(count, kiln_dim(g, x, 1) / groups, window.size[0], window.size[1])};
    const int index = kiln_params_add(&s->params, &filters);
    x = kiln_conv(g, x, kiln_graph_parameter(g, index, filters.shape), KILN_NONE, window, groups);
    return kiln_apply(
        g, x, (kiln_activation){TEST_ONE_OF(&s->dice, KILN_LINEAR, KILN_LEAKY, KILN_SWISH), 0.1f});
}

static kiln_value add_layer(stack *s, kiln_value x)
{
    kiln_random *dice = &s->dice;
    const int channels = (int)kiln_dim(&s->graph, x, 1), count = TEST_ONE_OF(dice, 4, 16, 24, 32);
    const bool small = KILN_MIN(kiln_dim(&s->graph, x, 2), kiln_dim(&s->graph, x, 3)) < 20;
    const int size = TEST_ONE_OF(dice, 2, 3, 3, 5), stride = small ? 1 : TEST_ONE_OF(dice, 1, 1, 2);
    kiln_window window = kiln_square_window(size, stride, test_between(dice, 0, size / 2));
    if (small) window = kiln_square_window(3, 1, 1);
    switch (test_between(dice, 0, 5)) {
    case 0: return add_conv(s, x, count, 1, kiln_square_window(1, stride, 0));
    case 1: return add_conv(s, x, count, 1, kiln_square_window(3, 1, 1));
    case 2: return add_conv(s, x, channels, channels, window);
    case 3: return kiln_pool(&s->graph, TEST_ONE_OF(dice, KILN_MAXIMUM, KILN_MEAN), x, window);
    case 4: window.dilation[0] = small ? 1 : 2; return add_conv(s, x, count, 1, window);
    default: { /* an inverted residual block */
        kiln_value y = add_conv(s, x, 48, 1, kiln_square_window(1, 1, 0));
        y = add_conv(s, y, 48, 48, kiln_square_window(3, 1, 1));
        return kiln_binary(&s->graph, KILN_ADD, x,
                           add_conv(s, y, channels, 1, kiln_square_window(1, 1, 0)));
    }
    }
}

static int make_stack(stack *s, int seed)
{
    kiln_error err;
    s->dice = test_dice(5, seed);
    kiln_graph_init(&s->graph);
    kiln_params_init(&s->params);
    const kiln_image_attr image = {test_between(&s->dice, 1, 3), 3, test_between(&s->dice, 40, 130),
                                   test_between(&s->dice, 40, 130)};
    kiln_value x = kiln_resample(&s->graph, kiln_ragged_input(&s->graph), &image);
    for (int i = 0; i < LAYERS; i++)
        x = add_layer(s, x);
    kiln_graph_output(&s->graph, x);
    assert_ok(kiln_params_allocate(&s->params, &err));
    for (size_t i = 0; i < s->params.floats; i++)
        s->params.host[i] = kiln_random_uniform(&s->dice, -0.3f, 0.3f);
    kiln_params_changed(&s->params, nullptr);
    return image.batch;
}

static void fill_frames(kiln_ragged *frames, kiln_device *device, int batch)
{
    kiln_error err;
    assert_ok(kiln_ragged_reset(frames, device, batch, batch * kiln_frame_bytes(100, 100), &err));
    for (int i = 0; i < batch; i++) {
        kiln_image picture = test_picture(90 - 17 * i, 41 + 20 * i, i);
        kiln_frames_append(frames, &picture);
        kiln_image_free(&picture);
    }
    assert_ok(kiln_ragged_send(frames, &err));
}

/* Counts the steps that are cut into bands, by their kernels' names. */
static void tally(const kiln_plan *plan, const char *const *names, int *counts)
{
    for (size_t s = 0; s < plan->steps.count; s++) {
        const kiln_step *step = &plan->steps.items[s];
        for (int i = 0; names[i] && step->chain_head && step->chain_head->chain.bands > 1; i++)
            counts[i] += strcmp(step->launch.tactic.kernel->name, names[i]) == 0;
    }
}

static void bands_give_the_same_bits(void **)
{
    kiln_error err;
    static const char *const names[] = {"rows",      "direct", "winograd",
                                        "depthwise", "vector", nullptr};
    int counts[KILN_LENGTH(names)] = {};
    for (int seed = 0; seed < STACKS; seed++) {
        stack s;
        const int batch = make_stack(&s, seed);
        kiln_device *devices[2];
        test_values results[2];
        for (int i = 0; i < 2; i++) {
            assert_ok(kiln_device_open("cpu",
                                       i           ? 1
                                       : seed % 10 ? 1 + seed % 3
                                                   : 12,
                                       &devices[i], &err));
            kiln_device_debug(devices[i], i);
            kiln_ragged frames = {};
            fill_frames(&frames, devices[i], batch);
            kiln_plan *plan =
                test_plan(&s.graph, &s.params, devices[i], (kiln_plan_options){KILN_F32});
            if (!i) tally(plan, names, counts);
            kiln_plan_bind_ragged(plan, 0, &frames);
            results[i] = test_run_plan(plan, &s.graph, devices[i], &(test_values){});
            kiln_plan_free(plan);
            kiln_ragged_release(&frames);
        }
        assert_that(
            memcmp(results[0].at->data, results[1].at->data, kiln_view_bytes(results->at)) == 0,
            "stack %d differs in bands", seed);
        kiln_graph_release(&s.graph);
        kiln_params_release(&s.params);
        for (int i = 0; i < 2; i++) {
            test_values_release(&results[i]);
            kiln_device_free(devices[i]);
        }
    }
    for (int i = 0; names[i]; i++)
        assert_that(counts[i] >= 3, "only %d chained steps ran the %s kernel", counts[i], names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(bands_give_the_same_bits)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
