/* Fills tensors on their own device. */
#include "runtime/tensor.h"

#include "graph/definition.h"

#include <math.h>

kiln_status kiln_tensor_fill(kiln_tensor *tensor, double value, kiln_error *err)
{
    const kiln_attr attr = {.result = {tensor->view.shape, tensor->view.dtype, value}};
    return kiln_tensor_compute(tensor, KILN_OP_FILL, &attr, nullptr, err);
}

static kiln_status check_matrix(const kiln_tensor *tensor, const char *fill, kiln_error *err)
{
    if (tensor->view.shape.rank >= 2) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "%s fill needs two axes or more, not %s", fill,
                     KILN_SHAPE_TEXT(tensor->view));
}

kiln_status kiln_tensor_fill_identity(kiln_tensor *tensor, kiln_error *err)
{
    KILN_TRY(check_matrix(tensor, "the identity", err));
    KILN_TRY(kiln_tensor_fill(tensor, 0, err));
    kiln_tensor diagonal = *tensor;
    kiln_view *view = &diagonal.view;
    const int last = --view->shape.rank - 1;
    view->shape.dims[last] = KILN_MIN(view->shape.dims[last], view->shape.dims[last + 1]);
    view->strides[last] += view->strides[last + 1];
    return kiln_tensor_fill(&diagonal, 1, err);
}

static kiln_status draw(kiln_tensor *tensor, kiln_distribution distribution, double a, double b,
                        uint64_t seed, kiln_error *err)
{
    kiln_call call = {
        KILN_OP_RANDOM,
        {.random = {tensor->view.shape, tensor->view.dtype, distribution, a, b, seed}}};
    kiln_graph checked = {};
    kiln_op_random.shape(&checked, &call);
    KILN_TRY(kiln_graph_check(&checked, err));
    return kiln_tensor_compute(tensor, call.op, &call.attr, nullptr, err);
}

kiln_status kiln_tensor_fill_uniform(kiln_tensor *tensor, double low, double high, uint64_t seed,
                                     kiln_error *err)
{
    return draw(tensor, KILN_UNIFORM, low, high, seed, err);
}

kiln_status kiln_tensor_fill_gaussian(kiln_tensor *tensor, double mean, double deviation,
                                      uint64_t seed, kiln_error *err)
{
    return draw(tensor, KILN_GAUSSIAN, mean, deviation, seed, err);
}

kiln_status kiln_tensor_fill_bernoulli(kiln_tensor *tensor, double probability, uint64_t seed,
                                       kiln_error *err)
{
    return draw(tensor, KILN_BERNOULLI, probability, 0, seed, err);
}

kiln_status kiln_tensor_fill_bits(kiln_tensor *tensor, uint64_t seed, kiln_error *err)
{
    return draw(tensor, KILN_BITS, 0, 0, seed, err);
}

/* How many weights meet at each place along `axis`: 0 for the fan in, and 1 for the fan out. */
static double fan(const kiln_tensor *tensor, int axis)
{
    const int64_t count = kiln_count(&tensor->view);
    return count ? (double)count / (double)tensor->view.shape.dims[axis] : 1;
}

kiln_status kiln_tensor_fill_glorot(kiln_tensor *tensor, uint64_t seed, kiln_error *err)
{
    KILN_TRY(check_matrix(tensor, "Glorot's", err));
    const double bound = sqrt(6 / (fan(tensor, 0) + fan(tensor, 1)));
    return draw(tensor, KILN_UNIFORM, -bound, bound, seed, err);
}

kiln_status kiln_tensor_fill_he(kiln_tensor *tensor, uint64_t seed, kiln_error *err)
{
    KILN_TRY(check_matrix(tensor, "He's", err));
    return draw(tensor, KILN_GAUSSIAN, 0, sqrt(2 / fan(tensor, 0)), seed, err);
}
