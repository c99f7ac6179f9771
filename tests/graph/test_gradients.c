/* Checks every op's gradient against finite differences, in float64. */
#include "graph/autodiff.h"
#include "math/controls.h"
#include "plan/passes.h"
#include "support/calls.h"
#include "support/devices.h"
#include "support/graphs.h"

/* Adds inputs and ops to the graph and returns their result. `variant` counts from 0. */
typedef kiln_value builder(kiln_graph *g, int variant, kiln_random *dice);

#define INPUT(...) kiln_graph_input(g, KILN_F64, KILN_SHAPE(__VA_ARGS__))
#define MAP() INPUT(2, 4, 7, 8)

static kiln_value convolution(kiln_graph *g, int variant, kiln_random *dice)
{
    const kiln_window w = test_odd_window(dice);
    const int groups = TEST_ONE_OF(dice, 1, 2, 4);
    const kiln_value filters = INPUT(8, 4 / groups, w.size[0], w.size[1]);
    if (variant % 2) {
        const kiln_value x = MAP();
        return kiln_conv(g, x, filters, INPUT(8), w, groups);
    }
    const kiln_value y = kiln_graph_input(g, KILN_F64, test_slide(&w, KILN_SHAPE(2, 4, 7, 8), 8));
    return kiln_graph_add(g, &(kiln_node){KILN_OP_CONV_TRANSPOSE,
                                          {.conv = {w, groups, .output_size = {7, 8}}},
                                          {y, filters, INPUT(4)}});
}

static kiln_value activation(kiln_graph *g, int variant, kiln_random *)
{
    return kiln_apply(g, kiln_affine(g, MAP(), 6, 0), test_activation(variant));
}

/* With its own or stored moments, and with what fuses into it. */
static kiln_value batch_norm(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value x = MAP(), gamma = INPUT(4), beta = INPUT(4);
    const kiln_value stored = kiln_fill(g, KILN_F64, KILN_SHAPE(4), 0.7);
    const kiln_moments moments =
        variant & 1 ? kiln_moments_of(g, x) : (kiln_moments){stored, stored};
    kiln_value y = kiln_batch_norm(g, x, gamma, beta, moments, 1e-5f);
    if (variant & 2) y = kiln_apply(g, y, test_activation(KILN_MISH));
    return variant & 4 ? kiln_binary(g, KILN_ADD, y, variant & 8 ? x : MAP()) : y;
}

static kiln_value binary(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value a = variant & 4 ? INPUT(2, 1, 7, 1) : MAP();
    const kiln_value b = variant & 8 ? INPUT(1, 4, 1, 8) : MAP();
    return kiln_binary(g, variant & 3, a, kiln_affine(g, b, 1, 2));
}

static kiln_value dropout(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value controls = kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    return kiln_dropout(g, MAP(), controls, 0.4f, variant);
}

static kiln_value reduction(kiln_graph *g, int variant, kiln_random *dice)
{
    return kiln_reduce(g, variant % 3, MAP(), test_between(dice, 1, 15));
}

static kiln_value softmax(kiln_graph *g, int variant, kiln_random *)
{
    return kiln_softmax(g, MAP(), variant);
}

static kiln_value pool(kiln_graph *g, int variant, kiln_random *dice)
{
    return kiln_pool(g, variant % 3, MAP(), test_odd_window(dice));
}

static kiln_value movement(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value x = variant == 0 ? INPUT(2, 1, 7, 1) : MAP();
    switch (variant) {
    case 0: return kiln_copy(g, x, KILN_F64, KILN_SHAPE(2, 4, 7, 8));
    case 1: return kiln_reshape(g, kiln_reshape(g, x, KILN_SHAPE(8, 56)), KILN_SHAPE(2, 14, 16));
    case 2: return kiln_transpose(g, x, (const int[]){2, 0, 3, 1});
    case 3: return kiln_concat(g, (const kiln_value[]){x, INPUT(2, 3, 7, 8), x}, 3, 1);
    case 4: return kiln_concat(g, (const kiln_value[]){INPUT(2, 4, 2, 8), x}, 2, 2);
    case 5: return kiln_slice_every(g, x, (kiln_slice_attr){3, 6, -2, 3});
    case 6: return kiln_spread(g, x, (kiln_slice_attr){1, 1, 2, 9});
    default: return kiln_upsample(g, x, 2, 3);
    }
}

/* Gradients that meet: overlapping slices of a value that is also read whole. */
static kiln_value branches(kiln_graph *g, int variant, kiln_random *dice)
{
    const kiln_value x = kiln_apply(g, MAP(), test_activation(KILN_TANH));
    const int axis = 1 + variant % 3, length = (int)kiln_dim(g, x, axis);
    kiln_value parts[4];
    for (int i = 0; i < KILN_LENGTH(parts); i++) {
        const int start = test_between(dice, 0, length - 1);
        parts[i] = test_one_in(dice, 4)
                       ? x
                       : kiln_slice(g, x, axis, start, test_between(dice, 1, length - start));
    }
    return kiln_concat(g, parts, KILN_LENGTH(parts), axis);
}

static kiln_value function(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value positive = kiln_affine(g, MAP(), 1, 2);
    if (variant < KILN_FUNCTION_KINDS) return kiln_evaluate_function(g, variant, positive);
    return kiln_power(g, positive, INPUT(2, 1, 7, 8));
}

static kiln_value product(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value a = variant & 1 ? INPUT(2, 5, 3) : INPUT(2, 3, 5);
    return kiln_matmul(g, a, variant & 2 ? INPUT(1, 4, 5) : INPUT(2, 5, 4), variant & 1,
                       variant & 2);
}

static kiln_value general(kiln_graph *g, int variant, kiln_random *)
{
    const kiln_value x = MAP();
    switch (variant) {
    case 0: return kiln_log_softmax(g, x, 1);
    case 1: return kiln_lrn(g, x, (kiln_lrn_attr){3, 0.5, 0.75, 1});
    case 2: return kiln_resize(g, x, 10, 5, 0);
    case 3: return kiln_take(g, x, kiln_fill(g, KILN_I64, KILN_SHAPE(3), 2), 2);
    default: {
        const kiln_value gamma = INPUT(8);
        return kiln_layer_norm(g, x, gamma, INPUT(8), 3, 1e-5);
    }
    }
}

typedef struct row {
    const char *name;
    builder *build;
    int variants;
} row;

#define ROW(build, variants) {#build, build, variants}
static const row rows[] = {ROW(convolution, 12),
                           ROW(activation, KILN_ACTIVATION_KINDS),
                           ROW(batch_norm, 16),
                           ROW(binary, 16),
                           ROW(dropout, 1),
                           ROW(reduction, 9),
                           ROW(softmax, 4),
                           ROW(pool, 12),
                           ROW(movement, 8),
                           ROW(branches, 12),
                           ROW(function, KILN_FUNCTION_KINDS + 1),
                           ROW(product, 4),
                           ROW(general, 5)};

/* Output 0 is the result, and output 1 + i the gradient of input i. The last input is the seed. */
static void build_with_gradients(kiln_graph *g, const row *r, int variant, uint64_t *ops)
{
    kiln_random dice = test_dice((uint32_t)(r - rows), variant);
    kiln_graph_init(g);
    const kiln_value y = r->build(g, variant, &dice);
    kiln_graph_output(g, y);
    for (size_t n = 0; n < g->nodes.count; n++)
        *ops |= (uint64_t)1 << g->nodes.items[n].op;
    kiln_fuse_norms(g);

    kiln_gradient wanted[KILN_MAX_INPUTS];
    const int count = (int)g->inputs.count;
    for (int i = 0; i < count; i++)
        wanted[i] = (kiln_gradient){g->inputs.items[i]};
    const kiln_gradient seed = {y, kiln_graph_input(g, KILN_F64, kiln_shape_of(g, y))};
    kiln_differentiate(g, &seed, 1, wanted, count);
    for (int i = 0; i < count; i++) {
        const bool real = kiln_info_of(g, wanted[i].value).dtype == KILN_F64;
        kiln_graph_output(g, real ? wanted[i].gradient : y);
    }
}

static double dot(const kiln_view *a, const kiln_view *b)
{
    assert_true(kiln_shape_equal(&a->shape, &b->shape));
    double sum = 0;
    for (int64_t i = 0; i < kiln_count(a); i++)
        sum += kiln_load(a, i) * kiln_load(b, i);
    return sum;
}

static void move(const kiln_view *x, const kiln_view *direction, double distance)
{
    for (int64_t i = 0; i < kiln_count(x); i++)
        kiln_store(x, i, kiln_load(x, i) + distance * kiln_load(direction, i));
}

/* A wrong element anywhere in a gradient changes its slope along a random direction. */
static void check_gradients(const kiln_graph *g, kiln_device *device, const char *name, int variant)
{
    const double step = 1e-6;
    kiln_random dice = test_dice(100, variant);
    kiln_plan *plan =
        test_plan(g, nullptr, device, (kiln_plan_options){KILN_F32, true, KILN_TUNE_NEVER});
    test_values inputs = test_inputs_for(g, &dice), directions = test_inputs_for(g, &dice);
    test_values results = test_run_plan(plan, g, device, &inputs);
    for (int i = 0; i + 1 < inputs.count; i++) {
        if (inputs.at[i].dtype != KILN_F64) continue;
        double rise = 0;
        for (int side = -1; side <= 1; side += 2) {
            move(&inputs.at[i], &directions.at[i], side * step);
            test_values moved = test_run_plan(plan, g, device, &inputs);
            rise += side * dot(&moved.at[0], &inputs.at[inputs.count - 1]);
            test_values_release(&moved);
            move(&inputs.at[i], &directions.at[i], -side * step);
        }
        const double measured = rise / (2 * step),
                     slope = dot(&results.at[1 + i], &directions.at[i]);
        assert_that(fabs(slope - measured) <= 1e-6 * (1 + fabs(measured)),
                    "%s %d, input %d: the slope is %.9g, but differences give %.9g", name, variant,
                    i, slope, measured);
    }
    test_values_release(&results);
    test_values_release(&directions);
    test_values_release(&inputs);
    kiln_plan_free(plan);
}

static void every_gradient_matches_finite_differences(void **state)
{
    const test_devices *devices = *state;
    uint64_t ops = 0;
    for (const row *r = rows; r < rows + KILN_LENGTH(rows); r++)
        for (int variant = 0; variant < r->variants; variant++) {
            kiln_graph g;
            build_with_gradients(&g, r, variant, &ops);
            for (int d = 0; d < devices->count; d++)
                check_gradients(&g, devices->at[d], r->name, variant);
            kiln_graph_release(&g);
        }
    for (int op = 0; op < KILN_OP_COUNT; op++)
        assert_that(ops >> op & 1 || !kiln_op_of(op)->gradient, "%s has no row", kiln_op_name(op));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_gradient_matches_finite_differences)};
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
