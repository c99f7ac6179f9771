/* Finds what exporters spell out in several nodes, above all the activations, so that convolutions
 * can take them in. What is left over has no reader, and the planner drops it. */
#include "formats/onnx/lowering.h"

#include <math.h>

static const kiln_node *made_by(const kiln_graph *g, kiln_value value, kiln_op_id op)
{
    const kiln_node *source = kiln_producer(g, value);
    return source && source->op == op ? source : nullptr;
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= 2e-7 * fmax(fabs(b), 1);
}

kiln_value kiln_onnx_activate(kiln_graph *g, kiln_value x, kiln_activation f)
{
    const kiln_node *before = made_by(g, x, KILN_OP_ACTIVATION);
    const kiln_activation first = before ? before->attr.activation : (kiln_activation){};
    if (before && f.kind == KILN_AFFINE && first.kind == KILN_AFFINE && first.beta == 0 &&
        isnormal(f.alpha * first.alpha))
        return kiln_affine(g, before->in[0], f.alpha * first.alpha, f.beta);

    /* A fully connected layer is a convolution and a reshape. What may be part of a gate stays
     * after the reshape, where kiln_onnx_gated() looks for it. */
    const kiln_node *reshape = made_by(g, x, KILN_OP_RESHAPE);
    if (!reshape || !made_by(g, reshape->in[0], KILN_OP_CONV) || f.kind == KILN_AFFINE ||
        f.kind == KILN_LOGISTIC || f.kind == KILN_CLIP)
        return kiln_apply(g, x, f);
    const kiln_value activated = kiln_apply(g, reshape->in[0], f);
    return kiln_reshape(g, activated, kiln_shape_of(g, x));
}

/* A value as scale * source + shift. */
typedef struct line {
    kiln_value source;
    double scale, shift;
} line;

static line line_to(const kiln_graph *g, kiln_value value, kiln_value stop)
{
    line found = {value, 1, 0};
    for (const kiln_node *node; found.source != stop &&
                                (node = made_by(g, found.source, KILN_OP_ACTIVATION)) &&
                                node->attr.activation.kind == KILN_AFFINE;)
        found = (line){node->in[0], found.scale * node->attr.activation.alpha,
                       found.shift + found.scale * node->attr.activation.beta};
    return found;
}

/* The gate is outer(middle(inner(x))), where only the middle is not a line. */
kiln_value kiln_onnx_gated(kiln_graph *g, const tensor *x, const tensor *gate)
{
    if (!x->value || !gate->value) return KILN_NONE;
    if (gate->mish_gate_of == x->value)
        return kiln_onnx_activate(g, x->value, (kiln_activation){KILN_MISH});
    const line outer = line_to(g, gate->value, x->value);
    const kiln_node *middle = kiln_producer(g, outer.source);
    if (!middle) return KILN_NONE;
    const line inner = line_to(g, middle->in[0], x->value);
    if (inner.source != x->value) return KILN_NONE;

    if (middle->op == KILN_OP_FUNCTION && middle->attr.function == KILN_ERF &&
        is_near(inner.scale, M_SQRT1_2) && inner.shift == 0 && outer.shift == outer.scale)
        return kiln_affine(g, kiln_evaluate_function(g, KILN_GELU, x->value),
                           (float)(2 * outer.scale), 0);
    if (middle->op != KILN_OP_ACTIVATION) return KILN_NONE;
    const kiln_activation f = middle->attr.activation;
    if (f.kind == KILN_LOGISTIC && inner.scale == 1 && inner.shift == 0 && outer.shift == 0)
        return kiln_affine(g, kiln_onnx_activate(g, x->value, (kiln_activation){KILN_SWISH}),
                           (float)outer.scale, 0);
    if (f.kind == KILN_CLIP && is_near((f.alpha - inner.shift) / inner.scale, -3) &&
        is_near((f.beta - inner.shift) / inner.scale, 3) &&
        is_near(outer.scale * f.alpha + outer.shift, 0)) {
        const double top = outer.scale * f.beta + outer.shift;
        return kiln_affine(g, kiln_onnx_activate(g, x->value, (kiln_activation){KILN_HARD_SWISH}),
                           is_near(top, 1) ? 1 : (float)top, 0);
    }
    return KILN_NONE;
}

kiln_value kiln_onnx_rejoined(kiln_graph *g, kiln_value first, kiln_value second, int axis)
{
    const kiln_node *a = made_by(g, first, KILN_OP_SLICE), *b = made_by(g, second, KILN_OP_SLICE);
    if (!a || !b || a->in[0] != b->in[0]) return KILN_NONE;
    const kiln_slice_attr s = a->attr.slice, t = b->attr.slice;
    if (s.axis != axis || t.axis != axis || s.step != 1 || t.step != 1 ||
        t.start != s.start + s.length)
        return KILN_NONE;
    return kiln_slice(g, a->in[0], axis, s.start, s.length + t.length);
}
