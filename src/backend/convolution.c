#include "backend/convolution.h"

kiln_map kiln_map_of(const kiln_view *view)
{
    return (kiln_map){view->data,       (int)view->shape.dims[2], (int)view->shape.dims[3],
                      view->strides[0], view->strides[2],         view->strides[3]};
}

/* Offers are made before there is memory, so this must work on a null pointer too. */
static void *advanced(const void *data, int64_t bytes)
{
    return (void *)((uintptr_t)data + (uintptr_t)bytes); // NOLINT(performance-no-int-to-ptr)
}

static void take_every(kiln_map *map, size_t element, int axis, int first, int step)
{
    int64_t *stride = axis ? &map->pixel : &map->row;
    int *length = axis ? &map->width : &map->height;
    map->data = advanced(map->data, first * *stride * (int64_t)element);
    *stride *= step;
    *length = KILN_CEIL_DIV(*length - first, step);
}

/* Narrows `c` to the outputs at `phase` modulo the stride; false if no tap reaches them. */
static bool take_phase(kiln_convolution *c, const kiln_call *call, int axis, int phase)
{
    const kiln_window *w = &call->attr.conv.window;
    const int stride = w->stride[axis], dilation = w->dilation[axis], pad = w->pad_before[axis];
    const int first = (phase + pad) % stride, taps = KILN_CEIL_DIV(w->size[axis] - first, stride);
    if (taps < 1 || pad < 0 || (stride > 1 && dilation > 1) ||
        phase >= call->out[0].shape.dims[2 + axis])
        return false;
    const int last = first + (taps - 1) * stride;
    int64_t *tap_stride = axis ? &c->filters.column : &c->filters.row;
    c->filters.data = advanced(c->filters.data, last * *tap_stride * (int64_t)sizeof(float));
    *tap_stride *= -stride;
    c->window.size[axis] = taps;
    c->window.stride[axis] = 1;
    c->window.pad_before[axis] = (last * dilation - pad - phase) / stride;
    take_every(&c->y, kiln_dtype_size(call->out[0].dtype), axis, phase, stride);
    take_every(&c->residual, kiln_dtype_size(call->in[KILN_CONV_RESIDUAL].dtype), axis, phase,
               stride);
    return true;
}

int kiln_convolutions_of(const kiln_call *call, kiln_convolution *out)
{
    const kiln_conv_attr *attr = &call->attr.conv;
    const kiln_view *x = &call->in[KILN_CONV_X], *f = &call->in[KILN_CONV_FILTERS], *y = call->out;
    for (int i = KILN_CONV_FILTERS; i <= KILN_CONV_SCALE; i++)
        if (call->in[i].dtype != KILN_F32) return 0;
    if (attr->after.kind != KILN_LINEAR && attr->after.kind != KILN_LEAKY) return 0;

    kiln_convolution whole = {
        .x = kiln_map_of(x),
        .y = kiln_map_of(y),
        .residual = kiln_map_of(&call->in[KILN_CONV_RESIDUAL]),
        .filters = {f->data, f->shape.dims[0] / attr->groups * f->strides[0], f->strides[0],
                    f->strides[1], f->strides[2], f->strides[3]},
        .scale = call->in[KILN_CONV_SCALE].data,
        .bias = call->in[KILN_CONV_BIAS].data,
        .has_residual = kiln_present(&call->in[KILN_CONV_RESIDUAL]),
        .batch = (int)x->shape.dims[0],
        .groups = attr->groups,
        .depth = (int)x->shape.dims[1] / attr->groups,
        .count = (int)y->shape.dims[1] / attr->groups,
        .window = attr->window,
        .activation = attr->activation,
        .after_slope = attr->after.kind == KILN_LEAKY ? attr->after.alpha : 1,
    };
    if (call->op == KILN_OP_CONV) {
        out[0] = whole;
        return 1;
    }

    whole.filters.filter = f->strides[1];
    whole.filters.channel = f->strides[0];
    const int *stride = attr->window.stride, phases = stride[0] * stride[1];
    if (phases > KILN_MAX_PHASES) return 0;
    for (int i = 0; i < phases; i++) {
        out[i] = whole;
        if (!take_phase(&out[i], call, 0, i / stride[1]) ||
            !take_phase(&out[i], call, 1, i % stride[1]))
            return 0;
    }
    return phases;
}
