/* Records a computation on a tape, adds its gradients, and compiles it into a program for tensors.
 *
 * Recording only checks shapes. The first failure sticks to the tape, later calls give no variable,
 * and kiln_tape_check() or kiln_program_create() reports it. Ops have ONNX's meaning, compute in
 * the type of their operands, which must agree, and count negative axes from the end. A variable
 * has at least one element. One thread at a time may record on a tape, or run a program. */
#ifndef KILN_AUTOGRAD_H
#define KILN_AUTOGRAD_H

#include <kiln/tensor.h>

typedef struct kiln_tape kiln_tape;
typedef struct kiln_program kiln_program;

/* A value on a tape, which owns it. A zeroed one stands for an operand that is left out. */
typedef struct kiln_var {
    kiln_tape *tape;
    int32_t id;
} kiln_var;

/* The caller frees *out with kiln_tape_free(). */
KILN_API kiln_status kiln_tape_create(kiln_tape **out, kiln_error *err);
KILN_API void kiln_tape_free(kiln_tape *tape);
KILN_API kiln_status kiln_tape_check(const kiln_tape *tape, kiln_error *err);

/* Data or a parameter. A program takes the tape's inputs in the order in which they were made. */
KILN_API kiln_var kiln_tape_input(kiln_tape *tape, kiln_dtype dtype, kiln_shape shape);

KILN_API kiln_shape kiln_var_shape(kiln_var x); /* of rank 0 after a failure */
KILN_API kiln_dtype kiln_var_dtype(kiln_var x);

/* Sets gradients[i] to the gradient of the sum of y's elements with respect to of[i]; zeros if y
 * does not depend on it. A gradient can be used in more ops, but not differentiated again. */
KILN_API void kiln_var_gradients(kiln_var y, const kiln_var *of, int count, kiln_var *gradients);

/* One element, of the type and rank of `like`. */
KILN_API kiln_var kiln_var_constant(kiln_var like, double value);
KILN_API kiln_var kiln_var_cast(kiln_var x, kiln_dtype dtype);

/* These broadcast as NumPy does. */
KILN_API kiln_var kiln_var_add(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_subtract(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_multiply(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_divide(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_pow(kiln_var base, kiln_var exponent);
KILN_API kiln_var kiln_var_maximum(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_minimum(kiln_var a, kiln_var b);
KILN_API kiln_var kiln_var_equal(kiln_var a, kiln_var b); /* 1 or 0 */
KILN_API kiln_var kiln_var_prelu(kiln_var x, kiln_var slope);

KILN_API kiln_var kiln_var_scale(kiln_var x, double factor);
KILN_API kiln_var kiln_var_exp(kiln_var x);
KILN_API kiln_var kiln_var_log(kiln_var x);
KILN_API kiln_var kiln_var_sqrt(kiln_var x);
KILN_API kiln_var kiln_var_abs(kiln_var x);
KILN_API kiln_var kiln_var_erf(kiln_var x);
KILN_API kiln_var kiln_var_relu(kiln_var x);
KILN_API kiln_var kiln_var_leaky_relu(kiln_var x, float slope);
KILN_API kiln_var kiln_var_elu(kiln_var x, float alpha);
KILN_API kiln_var kiln_var_clip(kiln_var x, float low, float high);
KILN_API kiln_var kiln_var_sigmoid(kiln_var x);
KILN_API kiln_var kiln_var_tanh(kiln_var x);
KILN_API kiln_var kiln_var_swish(kiln_var x);
KILN_API kiln_var kiln_var_mish(kiln_var x);
KILN_API kiln_var kiln_var_gelu(kiln_var x);
KILN_API kiln_var kiln_var_gelu_tanh(kiln_var x);

/* Draws a new mask on each run of a program, from the program's seed. */
KILN_API kiln_var kiln_var_dropout(kiln_var x, float probability);

/* NumPy's matmul, after swapping the last two axes of the operands that are `transposed`. */
KILN_API kiln_var kiln_var_matmul(kiln_var a, kiln_var b, bool a_transposed, bool b_transposed);

/* `axes` has a bit for each axis to reduce, and those stay with length 1. KILN_ALL_AXES gives a
 * vector of one element. */
#define KILN_ALL_AXES (~0u)
KILN_API kiln_var kiln_var_sum(kiln_var x, unsigned axes);
KILN_API kiln_var kiln_var_mean(kiln_var x, unsigned axes);
KILN_API kiln_var kiln_var_max(kiln_var x, unsigned axes);
KILN_API kiln_var kiln_var_argmax(kiln_var x, int axis); /* i64; the axis stays with length 1 */
KILN_API kiln_var kiln_var_softmax(kiln_var x, int axis);
KILN_API kiln_var kiln_var_log_softmax(kiln_var x, int axis);

KILN_API kiln_var kiln_var_reshape(kiln_var x, kiln_shape shape);
KILN_API kiln_var kiln_var_transpose(kiln_var x,
                                     const int *order); /* the old axis of each new one */
KILN_API kiln_var kiln_var_concat(const kiln_var *parts, int count, int axis);
KILN_API kiln_var kiln_var_slice(kiln_var x, int axis, int64_t start, int64_t length, int64_t step);

/* `before` and `after` have a count for each axis; a negative one crops. */
KILN_API kiln_var kiln_var_pad(kiln_var x, const int64_t *before, const int64_t *after,
                               kiln_pad_mode mode, double constant);

/* The indices' axes take the place of `axis`. A negative index counts from the end, and one that is
 * out of range gives zeros. */
KILN_API kiln_var kiln_var_gather(kiln_var x, kiln_var indices, int axis);

/* On NCHW maps. `filters` is outputs x inputs/groups x size, with the first two the other way round
 * for the transpose, and gives the window its size. A stride or dilation of 0 means 1. `bias` may
 * be left out. `extra` (may be NULL) is the rows and columns to add to the transpose's result. */
KILN_API kiln_var kiln_var_conv(kiln_var x, kiln_var filters, kiln_var bias, kiln_window window,
                                int groups);
KILN_API kiln_var kiln_var_conv_transpose(kiln_var x, kiln_var filters, kiln_var bias,
                                          kiln_window window, int groups, const int *extra);

/* A stride of 0 means the window's size. Padding does not count towards a mean. */
KILN_API kiln_var kiln_var_max_pool(kiln_var x, kiln_window window);
KILN_API kiln_var kiln_var_mean_pool(kiln_var x, kiln_window window);
KILN_API kiln_var kiln_var_resize(kiln_var x, int height, int width, kiln_resize_mode mode);

/* One value for each channel, which is axis 1. No gradient flows through either. */
typedef struct kiln_var_moments {
    kiln_var mean, variance;
} kiln_var_moments;

/* The first normalises by stored moments. The second does by x's own, and gives them in `seen` (may
 * be NULL) for running averages, with the variance over N - 1. */
KILN_API kiln_var kiln_var_batch_norm(kiln_var x, kiln_var gamma, kiln_var beta,
                                      kiln_var_moments stored, float epsilon);
KILN_API kiln_var kiln_var_batch_norm_training(kiln_var x, kiln_var gamma, kiln_var beta,
                                               float epsilon, kiln_var_moments *seen);

/* Over `axis` and all after it. `gamma` and `beta` broadcast to x, and may be left out. */
KILN_API kiln_var kiln_var_layer_norm(kiln_var x, kiln_var gamma, kiln_var beta, int axis,
                                      double epsilon);

/* x / (bias + alpha / size * the sum of squares over `size` channels) ^ beta */
KILN_API kiln_var kiln_var_lrn(kiln_var x, int size, double alpha, double beta, double bias);

/* Zero means the default in every field. */
typedef struct kiln_program_options {
    uint64_t seed; /* for dropout */
    kiln_tuning tuning;
} kiln_program_options;

/* Compiles what `outputs` need: fuses ops, chooses kernels and takes all working memory. The tape
 * may then be freed, or grow and be compiled again. `options` may be NULL.
 * The caller frees *out with kiln_program_free(). */
KILN_API kiln_status kiln_program_create(const kiln_tape *tape, const kiln_var *outputs, int count,
                                         kiln_device *device, const kiln_program_options *options,
                                         kiln_program **out, kiln_error *err);
KILN_API void kiln_program_free(kiln_program *program);

/* Queues one run. Each tensor must have its variable's shape; one of another type or device, a view
 * with gaps or a wrapped one costs a copy. An output that is NULL is set to a new tensor, which the
 * caller frees even if the run fails. An output may also be an input, and is then written last. */
KILN_API kiln_status kiln_program_run(kiln_program *program, kiln_tensor *const *inputs,
                                      int input_count, kiln_tensor **outputs, int output_count,
                                      kiln_error *err);

#endif
