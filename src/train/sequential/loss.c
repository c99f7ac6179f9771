#include "train/sequential/loss.h"

#include "graph/ops.h"
#include "runtime/tensor.h"

#include <math.h>
#include <stdlib.h>

kiln_shape kiln_target_shape(kiln_loss loss, kiln_shape output)
{
    if (loss == KILN_CROSS_ENTROPY) output.dims[0] = 1;
    return output;
}

static kiln_value relu(kiln_graph *g, kiln_value x)
{
    return kiln_binary(g, KILN_LARGER, x, kiln_scalar(g, x, 0));
}

static kiln_value is_positive(kiln_graph *g, kiln_value x)
{
    const kiln_value rectified = relu(g, x);
    return kiln_affine(g, kiln_binary(g, KILN_EQUAL, rectified, kiln_scalar(g, x, 0)), -1, 1);
}

static kiln_loss_terms cross_entropy(kiln_graph *g, kiln_value scores, kiln_value labels,
                                     kiln_value classes)
{
    const kiln_value chosen = kiln_affine(g, kiln_binary(g, KILN_EQUAL, labels, classes), -1, 0);
    const kiln_value losses = kiln_binary(g, KILN_MULTIPLY, kiln_log_softmax(g, scores, 1), chosen);
    return (kiln_loss_terms){losses, kiln_binary(g, KILN_EQUAL, labels, kiln_argmax(g, scores, 1))};
}

/* max(z, 0) + log(1 + exp(-|z|)) - z t, which cannot overflow. */
static kiln_loss_terms binary_cross_entropy(kiln_graph *g, kiln_value z, kiln_value t)
{
    kiln_value tail = kiln_affine(g, kiln_evaluate_function(g, KILN_ABSOLUTE, z), -1, 0);
    tail = kiln_apply(g, tail, (kiln_activation){KILN_EXPONENTIAL});
    tail = kiln_evaluate_function(g, KILN_LOGARITHM, kiln_affine(g, tail, 1, 1));
    const kiln_value softplus = kiln_binary(g, KILN_ADD, relu(g, z), tail);
    const kiln_value losses =
        kiln_binary(g, KILN_SUBTRACT, softplus, kiln_binary(g, KILN_MULTIPLY, z, t));
    const kiln_value margin = kiln_binary(g, KILN_MULTIPLY, z, kiln_affine(g, t, 2, -1));
    return (kiln_loss_terms){losses, is_positive(g, margin)};
}

static kiln_loss_terms hinge(kiln_graph *g, kiln_value scores, kiln_value targets)
{
    const kiln_value margin = kiln_binary(g, KILN_MULTIPLY, scores, targets);
    const kiln_value losses = relu(g, kiln_affine(g, margin, -1, 1));
    return (kiln_loss_terms){losses, is_positive(g, margin)};
}

kiln_loss_terms kiln_loss_of(kiln_graph *g, kiln_loss loss, kiln_value scores, kiln_value targets,
                             kiln_value classes)
{
    if (loss == KILN_CROSS_ENTROPY) return cross_entropy(g, scores, targets, classes);
    if (loss == KILN_BINARY_CROSS_ENTROPY) return binary_cross_entropy(g, scores, targets);
    if (loss == KILN_HINGE) return hinge(g, scores, targets);
    const kiln_value error = kiln_binary(g, KILN_SUBTRACT, scores, targets);
    const kiln_value losses = kiln_binary(g, KILN_MULTIPLY, error, error);
    return (kiln_loss_terms){losses, kiln_scalar(g, error, 0)};
}

/* What is wrong with the target, or NULL. */
static const char *objection(kiln_loss loss, double target, int64_t classes)
{
    switch (loss) {
    case KILN_CROSS_ENTROPY:
        return target >= 0 && target < (double)classes && target == floor(target)
                   ? nullptr
                   : "is not the number, from 0, of one of the model's outputs";
    case KILN_BINARY_CROSS_ENTROPY:
        return target >= 0 && target <= 1 ? nullptr : "is not from 0 to 1";
    case KILN_HINGE: return fabs(target) == 1 ? nullptr : "is neither -1 nor 1";
    default: return isfinite(target) ? nullptr : "is not finite";
    }
}

kiln_status kiln_check_targets(kiln_loss loss, const kiln_tensor *targets, int64_t classes,
                               kiln_error *err)
{
    if ((unsigned)loss > KILN_HINGE)
        return kiln_fail(err, KILN_INVALID, "there is no loss %d", loss);
    if (loss == KILN_CROSS_ENTROPY && classes < 2)
        return kiln_fail(
            err, KILN_INVALID,
            "cross-entropy needs two outputs or more; with one, use binary cross-entropy");
    kiln_view host;
    kiln_status status = kiln_tensor_fetch(targets, targets->view.dtype, &host, err);
    for (int64_t i = 0, count = kiln_count(&host); i < count && !status; i++) {
        const double target = kiln_load(&host, i);
        const char *fault = objection(loss, target, classes);
        if (fault)
            status = kiln_fail(err, KILN_INVALID, "sample %lld has the target %g, which %s",
                               (long long)(i / (count / host.shape.dims[0])), target, fault);
    }
    free(host.data);
    return status;
}
