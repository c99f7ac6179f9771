#include "train/pass.h"

#include "graph/ops.h"
#include "math/augment.h"
#include "plan/passes.h"
#include "train/delivery.h"

static kiln_status build(kiln_delivery *d, const kiln_model *model, const kiln_image_attr *images,
                         const kiln_pass_targets *targets, kiln_built *built, kiln_error *err)
{
    kiln_graph *g = &d->g;
    const kiln_ragged_value frames = kiln_ragged_input(g), labels = kiln_ragged_input(g);
    const kiln_value picks =
        kiln_graph_input(g, KILN_I32, KILN_SHAPE(images->batch, KILN_SCENE_LAYERS));
    const kiln_value controls = kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_truth truth;
    const kiln_value input = kiln_augment(g, frames, labels, picks, controls, images, &truth);
    KILN_TRY(kiln_model_build(model, g, &(kiln_build_request){input, controls}, built, err));

    for (size_t i = 0; i < built->tracked.count; i++) {
        const kiln_tracked *tracked = &built->tracked.items[i];
        kiln_deliver(d, tracked->value,
                     targets->gradients + model->params.list.items[tracked->param].offset);
    }
    kiln_gradient seeds[KILN_MAX_HEADS];
    for (int h = 0; h < built->head_count; h++) {
        const kiln_built_head *head = &built->heads[h];
        g->layer = head->layer;
        const kiln_head_loss loss =
            kiln_head_loss_of(g, head->raw, truth, head->class_weights, &head->head, &head->loss);
        kiln_deliver(d, loss.terms, targets->terms + (ptrdiff_t)h * KILN_TERM_PITCH);
        seeds[h] = (kiln_gradient){head->raw, loss.gradient};
    }
    kiln_fuse_norms(g);
    kiln_chain_pools(g);
    kiln_deliver_gradients(d, &model->params, seeds, built->head_count, targets->gradients);
    return kiln_graph_check(g, err);
}

kiln_status kiln_pass_create(kiln_model *model, kiln_device *device,
                             const kiln_plan_options *options, const kiln_image_attr *images,
                             const kiln_pass_targets *targets, kiln_pass *out, kiln_error *err)
{
    *out = (kiln_pass){{images->width, images->height}};
    kiln_delivery d = {0};
    kiln_built built = {0};
    kiln_graph_init(&d.g);
    kiln_status status = build(&d, model, images, targets, &built, err);
    if (!status) status = kiln_delivery_plan(&d, &model->params, device, options, &out->plan, err);
    for (; out->heads < built.head_count; out->heads++)
        out->losses[out->heads] = built.heads[out->heads].loss;
    kiln_built_release(&built);
    kiln_delivery_release(&d);
    return status;
}
