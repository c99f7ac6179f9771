/* Whatever the planner does to a graph, its results must stay those of the plain nodes. */
#include "plan/internal.h"
#include "support/devices.h"
#include "support/networks.h"

#include <stdlib.h>

enum { NETWORKS = 120, NARROW_EVERY = 3 };

static double root_mean_square(const kiln_view *a, const kiln_view *b)
{
    double sum = 0;
    for (int64_t i = 0; i < kiln_count(a); i++)
        sum += pow(kiln_load(a, i) - (b ? kiln_load(b, i) : 0), 2);
    return sqrt(sum / (double)kiln_count(a));
}

/* Allows for the roundings that a dozen layers gather, most in small gradients that cancel. */
static void check_outputs(test_values got, const test_values *expected, kiln_dtype dtype,
                          const char *device, int seed)
{
    const double tolerance = dtype == KILN_F32 ? 2e-5 : dtype == KILN_F16 ? 0x1p-7 : 0x1p-3;
    for (int i = 0; i < got.count; i++) {
        const double error = root_mean_square(&got.at[i], &expected->at[i]),
                     size = fmax(root_mean_square(&expected->at[i], nullptr), 1);
        assert_that(error <= tolerance * size,
                    "network %d on %s in %s: output %d, of %s and size %g, is off by %g", seed,
                    device, kiln_dtype_name(dtype), i, KILN_SHAPE_TEXT(got.at[i]), size, error);
    }
    test_values_release(&got);
}

static bool share_memory(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return a_bytes && b_bytes && (uintptr_t)a < (uintptr_t)b + b_bytes &&
           (uintptr_t)b < (uintptr_t)a + a_bytes;
}

/* Whether two values have elements in common. The parts of one join interleave. */
static bool collide(const kiln_plan *plan, kiln_value a, kiln_value b)
{
    if (!a || !b) return false;
    const kiln_home *x = &plan->homes[a], *y = &plan->homes[b];
    if (x->root == y->root) {
        if (x->view.shape.rank != 4) return true;
        const size_t size = kiln_dtype_size(x->view.dtype);
        return x->offset < y->offset + size * y->view.shape.dims[1] &&
               y->offset < x->offset + size * x->view.shape.dims[1];
    }
    x = &plan->homes[x->root];
    y = &plan->homes[y->root];
    return share_memory(x->data, kiln_view_bytes(&x->view), y->data, kiln_view_bytes(&y->view));
}

static bool disturbs(const kiln_plan *plan, const kiln_step *writer, const kiln_step *other)
{
    const kiln_launch *w = &writer->launch, *o = &other->launch;
    bool found =
        share_memory(w->scratch, w->tactic.scratch_bytes, o->scratch, o->tactic.scratch_bytes);
    for (int i = 0; i < KILN_MAX_INPUTS + KILN_MAX_OUTPUTS; i++) {
        const kiln_value used =
            i < KILN_MAX_INPUTS ? other->node->in[i] : other->node->out[i - KILN_MAX_INPUTS];
        const kiln_home *home = &plan->homes[plan->homes[used].root];
        found |= share_memory(w->scratch, w->tactic.scratch_bytes, home->data,
                              kiln_view_bytes(&home->view));
        for (int j = 0; j < KILN_MAX_OUTPUTS; j++)
            found |= collide(plan, writer->node->out[j], used);
    }
    return found;
}

/* A race seldom shows in the results, so this follows the lanes and their waits instead. Returns
 * how many pairs of steps may run side by side. */
static int check_races(const kiln_plan *plan, int seed)
{
    const size_t count = plan->steps.count;
    const kiln_step *steps = plan->steps.items;
    bool *follows = calloc(count * count + 1, sizeof *follows);
    assert_that(follows, "out of memory");
    int concurrent = 0;
    for (size_t s = 0; s < count; s++)
        for (size_t e = s; e-- > 0;) {
            if (steps[s].constant || steps[e].constant) continue;
            const int lane = steps[e].launch.lane;
            if (lane == steps[s].launch.lane || steps[s].awaits.step[lane] == (int)e + 1) {
                follows[s * count + e] = true;
                for (size_t earlier = 0; earlier < e; earlier++)
                    follows[s * count + earlier] |= follows[e * count + earlier];
            }
            if (follows[s * count + e]) continue;
            concurrent++;
            assert_that(!disturbs(plan, &steps[s], &steps[e]) &&
                            !disturbs(plan, &steps[e], &steps[s]),
                        "network %d: steps %zu and %zu race", seed, e, s);
        }
    free(follows);
    return concurrent;
}

static kiln_buffer arena_of_nans(kiln_device *device, size_t bytes)
{
    kiln_error err;
    kiln_buffer arena;
    assert_ok(kiln_buffer_create(device, KILN_DEVICE_MEMORY, bytes, &arena, &err));
    void *nans = malloc(bytes + 1);
    assert_that(nans, "out of memory");
    assert_ok(kiln_device_copy(device, arena.data, memset(nans, 0xff, bytes), bytes, &err));
    free(nans);
    return arena;
}

typedef struct attempt {
    int device;
    kiln_dtype dtype;
    kiln_plan *plan;
    kiln_buffer arena;
} attempt;

static int make_attempts(const test_devices *devices, test_network *network, int seed,
                         bool backward, attempt *attempts)
{
    kiln_error err;
    int count = 0;
    for (int d = 0; d < devices->count; d++)
        for (int narrow = 0;
             narrow <= (devices->at[d]->backend->narrows && seed % NARROW_EVERY == 0); narrow++) {
            attempt *a = &attempts[count++];
            *a = (attempt){d, !narrow                     ? KILN_F32
                              : backward || seed % 4 == 0 ? KILN_BF16
                                                          : KILN_F16};
            a->plan = test_plan(
                &network->graph, &network->params, devices->at[d],
                (kiln_plan_options){a->dtype, seed % 5 < (backward ? 4 : 1), KILN_TUNE_NEVER});
            a->arena = arena_of_nans(devices->at[d], kiln_plan_arena_bytes(a->plan));
            assert_ok(kiln_plan_allocate(a->plan, a->arena.data, &err));
        }
    return count;
}

/* Each plan runs twice, the second time with other inputs and parameters. */
static void check_networks(const test_devices *devices, bool backward)
{
    int concurrent = 0;
    for (int seed = 0; seed < NETWORKS; seed++) {
        test_network network;
        test_network_make(&network, seed, backward);
        attempt attempts[2 * KILN_LENGTH(devices->at)];
        const int count = make_attempts(devices, &network, seed, backward, attempts);
        kiln_random dice = test_dice(2, seed);
        for (int run = 0; run < 2; run++) {
            test_network_shuffle(&network, &dice);
            test_values inputs = test_inputs_for(&network.graph, &dice);
            test_values expected = test_interpret(&network.graph, &network.params, &inputs);
            for (const attempt *a = attempts; a < attempts + count; a++)
                check_outputs(
                    test_run_plan(a->plan, &network.graph, devices->at[a->device], &inputs),
                    &expected, a->dtype, devices->names[a->device], seed);
            test_values_release(&expected);
            test_values_release(&inputs);
        }
        for (attempt *a = attempts; a < attempts + count; a++) {
            assert_false(kiln_plan_overflowed(a->plan));
            concurrent += check_races(a->plan, seed);
            kiln_plan_free(a->plan);
            kiln_buffer_release(&a->arena);
        }
        test_network_release(&network);
    }
    assert_true(concurrent > 0 || devices->at[1]->backend->lanes == 1);
}

static void forward_plans_match_their_graphs(void **state)
{
    check_networks(*state, false);
}

static void backward_plans_match_their_graphs(void **state)
{
    check_networks(*state, true);
}

/* As training does: the newest values are on one device alone, and plans on all must see them. */
static void plans_follow_changes_made_on_any_device(void **state)
{
    const test_devices *devices = *state;
    kiln_error err;
    kiln_random dice = test_dice(3, 0);
    test_network network, twin;
    test_network_make(&network, 1, false);
    test_network_make(&twin, 1, false);
    assert_true(network.params.floats > 0);
    test_values inputs = test_inputs_for(&network.graph, &dice);
    kiln_plan *plans[KILN_LENGTH(devices->at)] = {};
    for (int turn = 0; turn < 2 * devices->count; turn++) {
        kiln_device *writer = devices->at[turn % devices->count];
        float *values;
        test_network_shuffle(&twin, &dice);
        assert_ok(kiln_params_send(&network.params, writer, &values, &err));
        assert_ok(kiln_device_copy(writer, values, twin.params.host,
                                   twin.params.floats * sizeof *values, &err));
        kiln_params_changed(&network.params, writer);
        test_values expected = test_interpret(&twin.graph, &twin.params, &inputs);
        for (int d = 0; d < devices->count; d++) {
            if (!plans[d])
                plans[d] = test_plan(&network.graph, &network.params, devices->at[d],
                                     (kiln_plan_options){KILN_F32});
            check_outputs(test_run_plan(plans[d], &network.graph, devices->at[d], &inputs),
                          &expected, KILN_F32, devices->names[d], 1);
        }
        test_values_release(&expected);
    }
    for (int d = 0; d < devices->count; d++)
        kiln_plan_free(plans[d]);
    test_values_release(&inputs);
    test_network_release(&twin);
    test_network_release(&network);
}

/* A block of YOLOv4: two convolutions with all that follows them, a slice and a join. */
static void a_typical_block_needs_only_its_convolutions(void **state)
{
    const test_devices *devices = *state;
    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_value filters = kiln_graph_parameter(&g, 0, KILN_SHAPE(32, 32, 3, 3)),
                     vector = kiln_graph_parameter(&g, 1, KILN_SHAPE(32));
    kiln_value parts[2],
        x = kiln_slice(&g, kiln_graph_input(&g, KILN_F32, KILN_SHAPE(1, 64, 9, 9)), 1, 32, 32);
    for (int i = 0; i < 2; i++) {
        kiln_value y = kiln_conv(&g, x, filters, KILN_NONE, kiln_square_window(3, 1, 1), 1);
        y = kiln_batch_norm(&g, y, vector, vector, (kiln_moments){vector, vector}, 1e-5f);
        y = kiln_apply(&g, y, (kiln_activation){KILN_MISH});
        parts[1 - i] = x = kiln_binary(&g, KILN_ADD, y, x);
    }
    kiln_graph_output(&g, kiln_concat(&g, parts, 2, 1));
    for (int d = 0; d < devices->count; d++) {
        kiln_plan *plan = test_plan(&g, nullptr, devices->at[d], (kiln_plan_options){KILN_F32});
        int steps = 0;
        for (size_t s = 0; s < plan->steps.count; s++)
            steps += !plan->steps.items[s].constant;
        assert_int_equal(steps, 2);
        kiln_plan_free(plan);
    }
    kiln_graph_release(&g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forward_plans_match_their_graphs),
        cmocka_unit_test(backward_plans_match_their_graphs),
        cmocka_unit_test(plans_follow_changes_made_on_any_device),
        cmocka_unit_test(a_typical_block_needs_only_its_convolutions),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
