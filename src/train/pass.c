#include "train/pass.h"

#include "graph/autodiff.h"
#include "graph/ops.h"
#include "math/augment.h"
#include "plan/passes.h"

#include <limits.h>
#include <stdlib.h>

/* The graph, and the address that each of its outputs is to be bound to. */
typedef struct builder {
    kiln_graph g;
    KILN_LIST(float *) addresses;
} builder;

static void deliver(builder *b, kiln_value value, float *address)
{
    kiln_graph_output(&b->g, kiln_keep_wide(&b->g, value));
    if (!KILN_PUSH(b->addresses, address))
        kiln_graph_fail(&b->g, KILN_NO_MEMORY, "out of host memory");
}

static void deliver_gradients(builder *b, const kiln_params *params, const kiln_gradient *seeds,
                              int heads, float *gradients)
{
    const int count = (int)params->list.count;
    kiln_gradient *wanted = calloc(count + 1, sizeof *wanted);
    if (!wanted) {
        kiln_graph_fail(&b->g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (int i = 0; i < count; i++) {
        const kiln_param *p = &params->list.items[i];
        if (p->role <= KILN_PARAM_OFFSET && p->frozen_until != INT_MAX)
            wanted[i].value = kiln_graph_parameter(&b->g, i, p->shape);
    }
    kiln_differentiate(&b->g, seeds, heads, wanted, count);
    for (int i = 0; i < count; i++)
        if (wanted[i].gradient)
            deliver(b, wanted[i].gradient, gradients + params->list.items[i].offset);
    free(wanted);
}

static kiln_status build(builder *b, const kiln_model *model, const kiln_image_attr *images,
                         const kiln_pass_targets *targets, kiln_built *built, kiln_error *err)
{
    kiln_graph *g = &b->g;
    const kiln_ragged_value frames = kiln_ragged_input(g), labels = kiln_ragged_input(g);
    const kiln_value picks =
        kiln_graph_input(g, KILN_I32, KILN_SHAPE(images->batch, KILN_SCENE_LAYERS));
    const kiln_value controls = kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_truth truth;
    const kiln_value input = kiln_augment(g, frames, labels, picks, controls, images, &truth);
    KILN_TRY(kiln_model_build(model, g, &(kiln_build_request){input, controls}, built, err));

    for (size_t i = 0; i < built->tracked.count; i++) {
        const kiln_tracked *tracked = &built->tracked.items[i];
        deliver(b, tracked->value,
                targets->gradients + model->params.list.items[tracked->param].offset);
    }
    kiln_gradient seeds[KILN_MAX_HEADS];
    for (int h = 0; h < built->head_count; h++) {
        const kiln_built_head *head = &built->heads[h];
        g->layer = head->layer;
        const kiln_head_loss loss =
            kiln_head_loss_of(g, head->raw, truth, head->class_weights, &head->head, &head->loss);
        deliver(b, loss.terms, targets->terms + (ptrdiff_t)h * KILN_TERM_PITCH);
        seeds[h] = (kiln_gradient){head->raw, loss.gradient};
    }
    kiln_fuse_norms(g);
    kiln_chain_pools(g);
    deliver_gradients(b, &model->params, seeds, built->head_count, targets->gradients);
    return kiln_graph_check(g, err);
}

kiln_status kiln_pass_create(kiln_model *model, kiln_device *device,
                             const kiln_plan_options *options, const kiln_image_attr *images,
                             const kiln_pass_targets *targets, kiln_pass *out, kiln_error *err)
{
    *out = (kiln_pass){{images->width, images->height}};
    builder b = {0};
    kiln_built built = {0};
    kiln_graph_init(&b.g);
    kiln_status status = build(&b, model, images, targets, &built, err);
    if (!status) status = kiln_plan_create(&b.g, &model->params, device, options, &out->plan, err);
    for (size_t i = 0; !status && i < b.addresses.count; i++)
        kiln_plan_bind_output(out->plan, (int)i, b.addresses.items[i]);
    for (; out->heads < built.head_count; out->heads++)
        out->losses[out->heads] = built.heads[out->heads].loss;
    kiln_built_release(&built);
    kiln_graph_release(&b.g);
    free(b.addresses.items);
    return status;
}
