/* The public ops: they check what the graph's builders take on trust, and call them. */
#include "graph/definition.h"
#include "graph/tape.h"

#include <stdlib.h>

/* Calls a builder whose first operand is x. */
#define RECORD(builder, x, ...)                                                                    \
    ((kiln_var){(x).tape, builder(KILN_GRAPH_OF(x), (x).id, __VA_ARGS__)})

static int axis_of(kiln_var x, int axis)
{
    const int rank = kiln_var_shape(x).rank;
    return axis < 0 && axis >= -rank ? axis + rank : axis;
}

/* An operand that is left out or has the type of x. */
static kiln_value partner(kiln_var x, kiln_var operand)
{
    const kiln_value value = kiln_value_beside(x, operand);
    kiln_require(KILN_GRAPH_OF(x), !value || kiln_var_dtype(operand) == kiln_var_dtype(x),
                 "operands of %s and %s need a cast", kiln_dtype_name(kiln_var_dtype(x)),
                 kiln_dtype_name(kiln_var_dtype(operand)));
    return value;
}

/* A partner as kernels expect a parameter: with no padding, and in 32 bits or more. */
static kiln_value parameter(kiln_var x, kiln_var operand)
{
    kiln_graph *g = KILN_GRAPH_OF(x);
    kiln_value value = partner(x, operand);
    kiln_require(g, !kiln_is_whole(kiln_var_dtype(x)), "this op needs a real type, not %s",
                 kiln_dtype_name(kiln_var_dtype(x)));
    if (value && kiln_dtype_size(kiln_var_dtype(x)) < sizeof(float))
        value = kiln_copy(g, value, KILN_F32, kiln_shape_of(g, value));
    return kiln_keep_wide(g, value);
}

kiln_var kiln_var_constant(kiln_var like, double value)
{
    return RECORD(kiln_scalar, like, value);
}

kiln_var kiln_var_cast(kiln_var x, kiln_dtype dtype)
{
    const kiln_shape shape = kiln_var_shape(x);
    kiln_require_tensor_type(KILN_GRAPH_OF(x), dtype, &shape);
    return dtype == kiln_var_dtype(x) ? x : RECORD(kiln_copy, x, dtype, shape);
}

#define BINARY(name, KIND)                                                                         \
    kiln_var kiln_var_##name(kiln_var a, kiln_var b)                                               \
    {                                                                                              \
        return (kiln_var){a.tape, kiln_binary(KILN_GRAPH_OF(a), KIND, a.id, partner(a, b))};       \
    }
BINARY(add, KILN_ADD)
BINARY(subtract, KILN_SUBTRACT)
BINARY(multiply, KILN_MULTIPLY)
BINARY(divide, KILN_DIVIDE_BY)
BINARY(maximum, KILN_LARGER)
BINARY(minimum, KILN_SMALLER)
BINARY(equal, KILN_EQUAL)

kiln_var kiln_var_prelu(kiln_var x, kiln_var slope)
{
    return (kiln_var){x.tape, kiln_binary(KILN_GRAPH_OF(x), KILN_PRELU, x.id, partner(x, slope))};
}

kiln_var kiln_var_pow(kiln_var base, kiln_var exponent)
{
    return RECORD(kiln_power, base, partner(base, exponent));
}

kiln_var kiln_var_scale(kiln_var x, double factor)
{
    if (kiln_var_dtype(x) == KILN_F32) return RECORD(kiln_affine, x, (float)factor, 0);
    return kiln_var_multiply(x, kiln_var_constant(x, factor));
}

#define FUNCTION(name, KIND)                                                                       \
    kiln_var kiln_var_##name(kiln_var x)                                                           \
    {                                                                                              \
        return (kiln_var){x.tape, kiln_evaluate_function(KILN_GRAPH_OF(x), KIND, x.id)};           \
    }
FUNCTION(log, KILN_LOGARITHM)
FUNCTION(sqrt, KILN_SQUARE_ROOT)
FUNCTION(abs, KILN_ABSOLUTE)
FUNCTION(erf, KILN_ERF)
FUNCTION(gelu, KILN_GELU)

static kiln_var activate(kiln_var x, kiln_activation_kind kind, float alpha, float beta)
{
    return RECORD(kiln_apply, x, (kiln_activation){kind, alpha, beta});
}

#define ACTIVATION(name, KIND)                                                                     \
    kiln_var kiln_var_##name(kiln_var x)                                                           \
    {                                                                                              \
        return activate(x, KIND, 0, 0);                                                            \
    }
ACTIVATION(exp, KILN_EXPONENTIAL)
ACTIVATION(relu, KILN_LEAKY)
ACTIVATION(sigmoid, KILN_LOGISTIC)
ACTIVATION(tanh, KILN_TANH)
ACTIVATION(swish, KILN_SWISH)
ACTIVATION(mish, KILN_MISH)
ACTIVATION(gelu_tanh, KILN_GELU_TANH)

kiln_var kiln_var_leaky_relu(kiln_var x, float slope)
{
    return activate(x, KILN_LEAKY, slope, 0);
}

kiln_var kiln_var_elu(kiln_var x, float alpha)
{
    return activate(x, KILN_ELU, alpha, 1);
}

kiln_var kiln_var_clip(kiln_var x, float low, float high)
{
    kiln_require(KILN_GRAPH_OF(x), low <= high, "cannot clip to between %g and %g", low, high);
    return activate(x, KILN_CLIP, low, high);
}

kiln_var kiln_var_dropout(kiln_var x, float probability)
{
    return x.tape ? RECORD(kiln_dropout, x, x.tape->controls, probability, x.tape->dropouts++) : x;
}

kiln_var kiln_var_matmul(kiln_var a, kiln_var b, bool a_transposed, bool b_transposed)
{
    return RECORD(kiln_matmul, a, partner(a, b), a_transposed, b_transposed);
}

static kiln_var reduce(kiln_var x, kiln_reduction kind, unsigned axes)
{
    const bool all = axes == KILN_ALL_AXES;
    if (all) axes = (1u << kiln_var_shape(x).rank) - 1;
    const kiln_var y = {x.tape, kiln_reduce(KILN_GRAPH_OF(x), kind, x.id, axes)};
    return all ? kiln_var_reshape(y, KILN_SHAPE(1)) : y;
}

kiln_var kiln_var_sum(kiln_var x, unsigned axes)
{
    return reduce(x, KILN_SUM, axes);
}

kiln_var kiln_var_mean(kiln_var x, unsigned axes)
{
    return reduce(x, KILN_MEAN, axes);
}

kiln_var kiln_var_max(kiln_var x, unsigned axes)
{
    return reduce(x, KILN_MAXIMUM, axes);
}

kiln_var kiln_var_argmax(kiln_var x, int axis)
{
    return RECORD(kiln_argmax, x, axis_of(x, axis));
}

kiln_var kiln_var_softmax(kiln_var x, int axis)
{
    return RECORD(kiln_softmax, x, axis_of(x, axis));
}

kiln_var kiln_var_log_softmax(kiln_var x, int axis)
{
    return RECORD(kiln_log_softmax, x, axis_of(x, axis));
}

kiln_var kiln_var_reshape(kiln_var x, kiln_shape shape)
{
    if (!kiln_require_tensor_type(KILN_GRAPH_OF(x), kiln_var_dtype(x), &shape))
        return (kiln_var){x.tape};
    return RECORD(kiln_reshape, x, shape);
}

kiln_var kiln_var_transpose(kiln_var x, const int *order)
{
    return RECORD(kiln_transpose, x, order);
}

kiln_var kiln_var_concat(const kiln_var *parts, int count, int axis)
{
    if (count < 1) return (kiln_var){};
    const kiln_var first = parts[0];
    kiln_graph *g = KILN_GRAPH_OF(first);
    kiln_value *values = calloc(count, sizeof *values);
    if (!values)
        return (kiln_var){first.tape, kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory")};
    for (int i = 0; i < count; i++) {
        values[i] = partner(first, parts[i]);
        kiln_require(g, values[i], "part %d of a join is missing", i);
    }
    const kiln_var joined = {first.tape, kiln_concat(g, values, count, axis_of(first, axis))};
    free(values);
    return joined;
}

kiln_var kiln_var_slice(kiln_var x, int axis, int64_t start, int64_t length, int64_t step)
{
    kiln_require(KILN_GRAPH_OF(x),
                 KILN_MAX(start, KILN_MAX(length, step)) <= KILN_MAX_ELEMENTS &&
                     KILN_MIN(start, KILN_MIN(length, step)) >= -KILN_MAX_ELEMENTS,
                 "a slice's start, length or step is out of range");
    return RECORD(kiln_slice_every, x, (kiln_slice_attr){axis_of(x, axis), start, step, length});
}

kiln_var kiln_var_pad(kiln_var x, const int64_t *before, const int64_t *after, kiln_pad_mode mode,
                      double constant)
{
    return RECORD(kiln_pad, x, before, after, mode, constant);
}

kiln_var kiln_var_gather(kiln_var x, kiln_var indices, int axis)
{
    return RECORD(kiln_take, x, kiln_value_beside(x, indices), axis_of(x, axis));
}

static kiln_window with_defaults(kiln_var x, kiln_window w, const int *stride)
{
    for (int i = 0; i < 2; i++) {
        if (!w.stride[i]) w.stride[i] = stride[i];
        if (!w.dilation[i]) w.dilation[i] = 1;
        kiln_require(KILN_GRAPH_OF(x), w.pad_before[i] >= 0 && w.pad_after[i] >= 0,
                     "a window's padding cannot be negative");
    }
    return w;
}

static kiln_window conv_window(kiln_var x, kiln_var filters, kiln_window w)
{
    for (int i = 0; i < 2; i++)
        w.size[i] = (int)kiln_var_shape(filters).dims[2 + i];
    return with_defaults(x, w, (const int[]){1, 1});
}

kiln_var kiln_var_conv(kiln_var x, kiln_var filters, kiln_var bias, kiln_window window, int groups)
{
    return RECORD(kiln_conv, x, parameter(x, filters), parameter(x, bias),
                  conv_window(x, filters, window), groups);
}

kiln_var kiln_var_conv_transpose(kiln_var x, kiln_var filters, kiln_var bias, kiln_window window,
                                 int groups, const int *extra)
{
    return RECORD(kiln_conv_transpose, x, parameter(x, filters), parameter(x, bias),
                  conv_window(x, filters, window), groups, extra);
}

static kiln_var pool(kiln_var x, kiln_reduction kind, kiln_window window)
{
    kiln_graph *g = KILN_GRAPH_OF(x);
    const kiln_window w = with_defaults(x, window, window.size);
    for (int i = 0; i < 2; i++)
        kiln_require(g, KILN_MAX(w.pad_before[i], w.pad_after[i]) < w.size[i],
                     "a pool's window must be larger than its padding");
    return (kiln_var){x.tape, kiln_pool(g, kind, x.id, w)};
}

kiln_var kiln_var_max_pool(kiln_var x, kiln_window window)
{
    return pool(x, KILN_MAXIMUM, window);
}

kiln_var kiln_var_mean_pool(kiln_var x, kiln_window window)
{
    return pool(x, KILN_MEAN, window);
}

kiln_var kiln_var_resize(kiln_var x, int height, int width, kiln_resize_mode mode)
{
    return RECORD(kiln_resize, x, height, width, mode);
}

/* Batch normalisation takes maps, so other ranks put all that follows the channels in one axis. */
static kiln_var as_map(kiln_var x)
{
    const kiln_view view = {.shape = kiln_var_shape(x)};
    const int64_t *dims = view.shape.dims;
    if (view.shape.rank == 4 || !kiln_require_axis(KILN_GRAPH_OF(x), &view, 1)) return x;
    return kiln_var_reshape(x,
                            KILN_SHAPE(dims[0], dims[1], 1, kiln_count(&view) / dims[0] / dims[1]));
}

static kiln_var normalise(kiln_var x, kiln_var map, kiln_var gamma, kiln_var beta,
                          kiln_moments moments, float epsilon)
{
    const kiln_var y =
        RECORD(kiln_batch_norm, map, parameter(x, gamma), parameter(x, beta), moments, epsilon);
    return kiln_var_reshape(y, kiln_var_shape(x));
}

kiln_var kiln_var_batch_norm(kiln_var x, kiln_var gamma, kiln_var beta, kiln_var_moments stored,
                             float epsilon)
{
    const kiln_moments moments = {parameter(x, stored.mean), parameter(x, stored.variance)};
    return normalise(x, as_map(x), gamma, beta, moments, epsilon);
}

kiln_var kiln_var_batch_norm_training(kiln_var x, kiln_var gamma, kiln_var beta, float epsilon,
                                      kiln_var_moments *seen)
{
    const kiln_var map = as_map(x);
    const kiln_moments own = kiln_moments_of(KILN_GRAPH_OF(x), map.id);
    if (seen)
        *seen =
            (kiln_var_moments){kiln_var_cast((kiln_var){x.tape, own.mean}, kiln_var_dtype(x)),
                               kiln_var_cast((kiln_var){x.tape, own.variance}, kiln_var_dtype(x))};
    return normalise(x, map, gamma, beta, own, epsilon);
}

kiln_var kiln_var_layer_norm(kiln_var x, kiln_var gamma, kiln_var beta, int axis, double epsilon)
{
    return RECORD(kiln_layer_norm, x, parameter(x, gamma), parameter(x, beta), axis_of(x, axis),
                  epsilon);
}

kiln_var kiln_var_lrn(kiln_var x, int size, double alpha, double beta, double bias)
{
    return RECORD(kiln_lrn, x, (kiln_lrn_attr){size, alpha, beta, bias});
}
