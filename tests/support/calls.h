/* Random calls of single ops, with their operands on the host. */
#pragma once

#include "graph/definition.h"
#include "support/check.h"
#include "support/dice.h"

typedef struct test_call {
    kiln_random *dice;
    int round; /* counts the calls of one generator */
    /* Maps, and filters times their scale, must be exact in both f16 and bf16. */
    bool coarse;
    kiln_graph graph;
    kiln_node node;
    kiln_view in[KILN_MAX_INPUTS];
    kiln_view expected[KILN_MAX_INPUTS + KILN_MAX_OUTPUTS]; /* inputs that it changes, results */
} test_call;

/* Sets the attributes and operands of call->node, whose op is given, and may add the node. */
typedef void test_generator(test_call *call);

/* Fills what a kernel should write, or must not. As a float of any type it is huge or a NaN. */
enum { TEST_UNWRITTEN = 0x7f };

/* Makes the call and works out its expected results on `cpu`'s threads. */
struct kiln_device;
void test_call_make(test_call *call, test_generator *generate, struct kiln_device *cpu);
void test_call_release(test_call *call);

/* Zeroed memory for an operand that is never narrowed. */
void *test_operand(test_call *call, int operand, kiln_dtype dtype, kiln_shape shape);

/* Random operands: a feature map from -2 to 2, and float32 values of `bits` bits if coarse. */
float *test_map(test_call *call, int operand, kiln_shape shape);
float *test_floats(test_call *call, int operand, kiln_shape shape, float low, float high, int bits);
void test_controls(test_call *call, int operand);

kiln_activation test_activation(kiln_activation_kind kind);

/* Half of the time one that real networks use, else each kind in turn. */
kiln_activation test_some_activation(test_call *call);

kiln_shape test_some_map(test_call *call);
kiln_shape test_some_tensor(test_call *call);

/* Half of the time `shape` itself, else one that broadcasts to it. */
kiln_shape test_broadcast_from(test_call *call, kiln_shape shape);

/* Any window that fits a map of 7x7 and always covers some of it. */
kiln_window test_odd_window(kiln_random *dice);
kiln_shape test_slide(const kiln_window *window, kiln_shape x, int64_t channels);

/* calls_conv.c. Those named "large" make one result too large for f16, or nearly so. */
test_generator test_layer_conv, test_grouped_conv, test_depthwise_conv, test_odd_conv,
    test_long_conv, test_extreme_conv, test_large_conv;

/* calls_maps.c */
test_generator test_moments_call, test_norm_call, test_fold_call, test_activation_call,
    test_binary_call, test_fill_call, test_dropout_call, test_reduce_call, test_softmax_call,
    test_pool_call, test_pool_grad_call, test_upsample_call, test_copy_call, test_reshape_call,
    test_transpose_call, test_concat_call, test_slice_call, test_update_call, test_descend_call,
    test_large_call;

/* calls_tensors.c */
test_generator test_function_call, test_power_call, test_random_call, test_matmul_call,
    test_layer_norm_call, test_lrn_call, test_gather_call, test_resize_call;

/* calls_vision.c */
test_generator test_head_call, test_class_call, test_image_call;
