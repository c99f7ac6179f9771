/* Resizing maps to any size. */
#include "graph/definition.h"

#include <math.h>

kiln_value kiln_resize_at(kiln_graph *g, kiln_value x, kiln_resize_attr places)
{
    return kiln_graph_add(g, &(kiln_node){KILN_OP_RESIZE, {.resize = places}, {x}});
}

kiln_value kiln_resize(kiln_graph *g, kiln_value x, int height, int width, kiln_resize_mode mode)
{
    kiln_resize_attr r = {{height, width}, .nearest = mode == KILN_RESIZE_NEAREST};
    const int64_t rows = kiln_dim(g, x, 2), columns = kiln_dim(g, x, 3);
    if (r.nearest && rows && columns && height % rows == 0 && width % columns == 0)
        return kiln_upsample(g, x, (int)(height / rows), (int)(width / columns));
    const double inset = mode == KILN_RESIZE_BILINEAR_CORNERS;
    for (int i = 0; i < 2; i++) {
        r.step[i] = ((double)kiln_dim(g, x, 2 + i) - inset) / fmax(r.size[i] - inset, 1);
        if (mode == KILN_RESIZE_BILINEAR) r.origin[i] = (r.step[i] - 1) / 2;
    }
    return kiln_resize_at(g, x, r);
}

static void resize_shape(kiln_graph *g, kiln_call *call)
{
    const kiln_resize_attr *r = &call->attr.resize;
    kiln_require_map(g, &call->in[0]);
    for (int i = 0; i < 2; i++) {
        kiln_require(g, r->step[i] >= 0 && isfinite(r->step[i] + r->origin[i]),
                     "a map cannot be resized in steps of %g from %g", r->step[i], r->origin[i]);
        call->out[0].shape.dims[2 + i] = r->size[i];
    }
}

static void resize_gradient(kiln_graph *g, kiln_backward *b)
{
    kiln_node node = {KILN_OP_RESIZE_GRAD, b->node.attr, {b->dy}};
    for (int i = 0; i < 2; i++)
        node.attr.resize.size[i] = (int)kiln_dim(g, b->node.in[0], 2 + i);
    b->dx[0] = kiln_graph_add(g, &node);
}

const kiln_op kiln_op_resize = {.required = 1, .shape = resize_shape, .gradient = resize_gradient};
const kiln_op kiln_op_resize_grad = {.required = 1, .shape = resize_shape};
