#include "train/pass.h"

#include "graph/ops.h"
#include "math/augment.h"
#include "math/yolo_loss.h"
#include "plan/passes.h"
#include "train/delivery.h"

/* Both return how many seeds they wrote. */
static int add_head_losses(kiln_delivery *d, const kiln_built *built, kiln_truth truth,
                           kiln_value controls, float *terms, kiln_gradient *seeds)
{
    for (int h = 0; h < built->head_count; h++) {
        const kiln_built_head *head = &built->heads[h];
        d->g.layer = head->layer;
        const kiln_head_loss loss = kiln_head_loss_of(&d->g, head->raw, truth, head->class_weights,
                                                      controls, &head->head, &head->loss);
        kiln_deliver(d, loss.terms, terms + (ptrdiff_t)h * KILN_TERM_PITCH);
        seeds[h] = (kiln_gradient){head->raw, loss.gradient};
    }
    return built->head_count;
}

static int add_class_loss(kiln_delivery *d, const kiln_built_classes *classes, kiln_truth truth,
                          float *terms, kiln_gradient *seeds)
{
    d->g.layer = classes->layer;
    const kiln_head_loss loss = kiln_class_loss_of(&d->g, classes->outputs, truth, &classes->loss);
    kiln_deliver(d, loss.terms, terms);
    seeds[0] = (kiln_gradient){classes->scores, loss.gradient};
    return 1;
}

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
    const int seed_count = built->head_count
                               ? add_head_losses(d, built, truth, controls, targets->terms, seeds)
                               : add_class_loss(d, &built->classes, truth, targets->terms, seeds);
    kiln_fuse_norms(g);
    kiln_chain_pools(g);
    kiln_deliver_gradients(d, &model->params, seeds, seed_count, targets->gradients);
    return kiln_graph_check(g, err);
}

kiln_status kiln_pass_create(kiln_model *model, kiln_device *device,
                             const kiln_plan_options *options, const kiln_image_attr *images,
                             const kiln_pass_targets *targets, kiln_pass *out, kiln_error *err)
{
    *out = (kiln_pass){{images->width, images->height}};
    kiln_delivery d = {};
    kiln_built built = {};
    kiln_graph_init(&d.g);
    kiln_status status = build(&d, model, images, targets, &built, err);
    if (!status) status = kiln_delivery_plan(&d, &model->params, device, options, &out->plan, err);
    for (; out->heads < built.head_count; out->heads++) {
        out->kinds[out->heads] = built.heads[out->heads].head.kind;
        out->losses[out->heads] = built.heads[out->heads].loss;
    }
    kiln_built_release(&built);
    kiln_delivery_release(&d);
    return status;
}

double kiln_pass_loss(const kiln_pass *pass, const float *terms)
{
    if (!pass->heads) return terms[0];
    double sum = 0;
    for (int h = 0; h < pass->heads; h++)
        sum += kiln_printed_loss(pass->kinds[h], &pass->losses[h],
                                 terms + (ptrdiff_t)h * KILN_TERM_PITCH);
    return sum / pass->heads;
}
