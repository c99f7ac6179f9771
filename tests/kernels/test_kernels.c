/* Holds every kernel of every device to its op's reference, over seeded random calls.
 * Usage: test_kernels [PART OF A ROW'S NAME [PART OF A DEVICE'S NAME]] */
#include "support/devices.h"
#include "support/trial.h"

typedef struct row {
    const char *name;
    kiln_op_id op;
    test_generator *generate;
    int rounds;
} row;

static const row rows[] = {
    {"conv, layers", KILN_OP_CONV, test_layer_conv, 48},
    {"conv, odd", KILN_OP_CONV, test_odd_conv, 68},
    {"conv, long", KILN_OP_CONV, test_long_conv, 3},
    {"conv_transpose, layers", KILN_OP_CONV_TRANSPOSE, test_layer_conv, 20},
    {"conv_transpose, odd", KILN_OP_CONV_TRANSPOSE, test_odd_conv, 48},
    {"conv_transpose, long", KILN_OP_CONV_TRANSPOSE, test_long_conv, 1},
    {"conv_filter_grad, layers", KILN_OP_CONV_FILTER_GRAD, test_layer_conv, 20},
    {"conv_filter_grad, odd", KILN_OP_CONV_FILTER_GRAD, test_odd_conv, 48},
    {"conv_filter_grad, long", KILN_OP_CONV_FILTER_GRAD, test_long_conv, 1},
    {"moments", KILN_OP_MOMENTS, test_moments_call, 16},
    {"batch_norm", KILN_OP_BATCH_NORM, test_norm_call, 34},
    {"norm_fold", KILN_OP_NORM_FOLD, test_fold_call, 4},
    {"norm_sums", KILN_OP_NORM_SUMS, test_norm_call, 34},
    {"norm_grad", KILN_OP_NORM_GRAD, test_norm_call, 34},
    {"activation", KILN_OP_ACTIVATION, test_activation_call, 34},
    {"activation_grad", KILN_OP_ACTIVATION_GRAD, test_activation_call, 34},
    {"binary", KILN_OP_BINARY, test_binary_call, 40},
    {"fill", KILN_OP_FILL, test_fill_call, 6},
    {"dropout", KILN_OP_DROPOUT, test_dropout_call, 4},
    {"reduce", KILN_OP_REDUCE, test_reduce_call, 60},
    {"softmax", KILN_OP_SOFTMAX, test_softmax_call, 20},
    {"pool", KILN_OP_POOL, test_pool_call, 42},
    {"pool_grad", KILN_OP_POOL_GRAD, test_pool_grad_call, 42},
    {"upsample", KILN_OP_UPSAMPLE, test_upsample_call, 10},
    {"copy", KILN_OP_COPY, test_copy_call, 24},
    {"reshape", KILN_OP_RESHAPE, test_reshape_call, 12},
    {"transpose", KILN_OP_TRANSPOSE, test_transpose_call, 30},
    {"concat", KILN_OP_CONCAT, test_concat_call, 12},
    {"slice", KILN_OP_SLICE, test_slice_call, 14},
    {"spread", KILN_OP_SPREAD, test_slice_call, 14},
    {"head_output", KILN_OP_HEAD_OUTPUT, test_head_call, 12},
    {"head_decode", KILN_OP_HEAD_DECODE, test_head_call, 12},
    {"yolo_loss", KILN_OP_YOLO_LOSS, test_head_call, 42},
    {"class_loss", KILN_OP_CLASS_LOSS, test_class_call, 6},
    {"resample", KILN_OP_RESAMPLE, test_image_call, 21},
    {"augment_draw", KILN_OP_AUGMENT_DRAW, test_image_call, 10},
    {"augment_paint", KILN_OP_AUGMENT_PAINT, test_image_call, 20},
    {"augment_degrade", KILN_OP_AUGMENT_DEGRADE, test_image_call, 6},
    {"update", KILN_OP_UPDATE, test_update_call, 10},
    {"descend", KILN_OP_DESCEND, test_descend_call, 5},
    {"overflow in conv", KILN_OP_CONV, test_large_conv, 10},
    {"overflow in binary", KILN_OP_BINARY, test_large_call, 8},
    {"overflow in activation", KILN_OP_ACTIVATION, test_large_call, 8},
    {"overflow in batch_norm", KILN_OP_BATCH_NORM, test_large_call, 8},
    {"overflow in copy", KILN_OP_COPY, test_large_call, 8},
    {"overflow in pool", KILN_OP_POOL, test_large_call, 8},
    {"overflow in reduce", KILN_OP_REDUCE, test_large_call, 8},
    {"conv, extreme", KILN_OP_CONV, test_extreme_conv, 6},
    {"conv_transpose, extreme", KILN_OP_CONV_TRANSPOSE, test_extreme_conv, 6},
    {"conv_filter_grad, extreme", KILN_OP_CONV_FILTER_GRAD, test_extreme_conv, 6},
    {"function", KILN_OP_FUNCTION, test_function_call, 20},
    {"power", KILN_OP_POWER, test_power_call, 9},
    {"random", KILN_OP_RANDOM, test_random_call, 16},
    {"matmul", KILN_OP_MATMUL, test_matmul_call, 32},
    {"layer_norm", KILN_OP_LAYER_NORM, test_layer_norm_call, 16},
    {"lrn", KILN_OP_LRN, test_lrn_call, 10},
    {"lrn_grad", KILN_OP_LRN_GRAD, test_lrn_call, 4},
    {"gather", KILN_OP_GATHER, test_gather_call, 8},
    {"gather_grad", KILN_OP_GATHER_GRAD, test_gather_call, 8},
    {"resize", KILN_OP_RESIZE, test_resize_call, 24},
    {"resize_grad", KILN_OP_RESIZE_GRAD, test_resize_call, 24},
    {"argmax", KILN_OP_ARGMAX, test_softmax_call, 8},
    {"log_softmax", KILN_OP_LOG_SOFTMAX, test_softmax_call, 10},
    {"conv, grouped", KILN_OP_CONV, test_grouped_conv, 16},
    {"conv_transpose, grouped", KILN_OP_CONV_TRANSPOSE, test_grouped_conv, 8},
    {"conv, depthwise", KILN_OP_CONV, test_depthwise_conv, 36},
    {"conv_transpose, depthwise", KILN_OP_CONV_TRANSPOSE, test_depthwise_conv, 12},
};

static const char *row_filter = "", *device_filter = "";
static test_devices devices;
static test_bench benches[KILN_LENGTH(devices.at)];

static int try_16_bits(test_bench *bench, const test_call *call)
{
    const kiln_dtype mixed = call->round % 3 ? KILN_BF16 : KILN_F16;
    const kiln_op_id op = call->node.op;
    int failures = test_try_tactics(bench, call, (test_types){KILN_F16, KILN_F16});
    failures += test_try_tactics(bench, call, (test_types){KILN_BF16, KILN_BF16});
    if (call->node.out[0] && !kiln_info_of(&call->graph, call->node.out[0]).wide)
        failures += test_try_tactics(bench, call, (test_types){mixed, KILN_F32});
    if (op == KILN_OP_COPY || op == KILN_OP_ACTIVATION)
        failures += test_try_tactics(bench, call, (test_types){KILN_F32, mixed});
    return failures;
}

/* The CPU has no kernels for 16 bits, so the stand-in only tries enough to keep this test sound. */
static bool takes_part(int device, int round, bool coarse)
{
    const kiln_backend *backend = devices.at[device]->backend;
    return strstr(devices.names[device], device_filter) &&
           (!coarse || (backend->narrows && (!test_is_stand_in(devices.at[device]) || round < 2)));
}

static int try_round(const row *r, int round, bool coarse)
{
    kiln_random dice = test_dice((uint32_t)(r - rows), round);
    test_call call = {&dice, round, coarse, .node = {r->op}};
    int failures = 0;
    for (int d = 0; d < devices.count; d++) {
        if (!takes_part(d, round, coarse)) continue;
        if (!call.graph.values.count) test_call_make(&call, r->generate, devices.at[0]);
        failures += coarse ? try_16_bits(&benches[d], &call)
                           : test_try_tactics(&benches[d], &call, (test_types){KILN_F32, KILN_F32});
    }
    test_call_release(&call);
    return failures;
}

static void kernels_match_the_reference(void **state)
{
    const row *r = *state;
    const bool only_16_bits = r->generate == test_large_conv || r->generate == test_large_call;
    int failures = 0;
    for (int round = 0; round < r->rounds; round++) {
        if (!only_16_bits) failures += try_round(r, round, false);
        failures += try_round(r, round, true);
    }
    assert_that(failures == 0, "%d tactics went wrong", failures);
}

static void every_op_and_kernel_was_tried(void **)
{
    uint64_t ops = 0;
    for (int i = 0; i < KILN_LENGTH(rows); i++)
        ops |= (uint64_t)1 << rows[i].op;
    for (int op = 0; op < KILN_OP_COUNT; op++)
        assert_that(ops >> op & 1, "%s has no row", kiln_op_name(op));

    int idle = 0;
    for (int d = 0; d < devices.count; d++) {
        printf("%s:", devices.names[d]);
        for (const test_tally *t = benches[d].tallies; t->kernel; t++) {
            printf(" %s %d", t->kernel->name, t->runs);
            if (t->failures) printf(" (%d wrong)", t->failures);
            /* A GPU may rightly have no use for a kernel of another generation. */
            idle += !t->runs && devices.at[d]->backend->is_host;
        }
        printf("\n");
    }
    assert_that(!idle || *row_filter || *device_filter, "%d kernels never ran", idle);
}

int main(int argc, char **argv)
{
    if (argc > 1) row_filter = argv[1];
    if (argc > 2) device_filter = argv[2];
    setvbuf(stdout, nullptr, _IOLBF, 0);
    devices = test_open_devices(true);
    for (int d = 0; d < devices.count; d++)
        test_bench_open(&benches[d], devices.at[d], devices.names[d]);

    struct CMUnitTest tests[KILN_LENGTH(rows) + 1];
    size_t count = 0;
    for (int i = 0; i < KILN_LENGTH(rows); i++)
        if (strstr(rows[i].name, row_filter))
            tests[count++] = (struct CMUnitTest){rows[i].name, kernels_match_the_reference,
                                                 .initial_state = (void *)&rows[i]};
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(every_op_and_kernel_was_tried);
    const int failed = _cmocka_run_group_tests("kernels", tests, count, nullptr, nullptr);

    for (int d = 0; d < devices.count; d++)
        test_bench_close(&benches[d]);
    test_close_devices(&devices);
    return failed;
}
