#include "train/sequential/sweep.h"

#include "graph/ops.h"
#include "math/controls.h"
#include "math/random.h"
#include "plan/passes.h"
#include "runtime/tensor.h"
#include "train/delivery.h"
#include "train/sequential/loss.h"

#include <stdlib.h>

enum { INFERENCE_BATCH = 256 };
enum { IN_PICKS, IN_CONTROLS, IN_SAMPLES, IN_TARGETS, IN_CLASSES };

/* What goes to the device before a step, and the sums that come back after it. */
typedef struct exchange {
    alignas(16) double losses;
    alignas(16) double hits;
    alignas(16) kiln_controls controls;
    kiln_descent descent;
    alignas(16) int32_t picks[];
} exchange;

struct kiln_sweep {
    kiln_sequential *model;
    kiln_sweep_purpose purpose;
    kiln_fit_options options;
    int samples, batch, steps;
    kiln_shape target; /* of one sample */
    kiln_tensor *inputs, *targets, *classes, *predictions;
    kiln_plan *plans[2]; /* for a whole batch, and for a short last one; NULL if this rank has no
                            part in it */
    kiln_optimiser optimiser;
    kiln_buffer on_device, queued, batch_predictions;
    size_t exchange_bytes;
};

static exchange *exchange_of(const kiln_sweep *s, int step)
{
    return (exchange *)((char *)s->queued.data + (size_t)step * s->exchange_bytes);
}

static kiln_shape without_ones(const int64_t *dims, int rank)
{
    kiln_shape shape = {};
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] != 1) shape.dims[shape.rank++] = dims[axis];
    return shape;
}

/* Gives the samples on the model's device in Kiln's own layout, with no copy if they are so. */
static kiln_status stage(const kiln_sweep *s, const char *what, const kiln_tensor *tensor,
                         const kiln_shape *sample, kiln_tensor **out, kiln_error *err)
{
    const kiln_view *view = &tensor->view;
    const kiln_shape given = without_ones(view->shape.dims + 1, view->shape.rank - 1),
                     wanted = without_ones(sample->dims, sample->rank);
    if (view->shape.dims[0] != s->samples || !kiln_shape_equal(&given, &wanted))
        return kiln_fail(err, KILN_INVALID, "the %s are %s, not %d samples of %s", what,
                         kiln_shape_print(&view->shape).text, s->samples,
                         kiln_shape_print(sample).text);
    kiln_device *device = s->model->device;
    KILN_TRY(tensor->storage->device == device && kiln_tensor_is_plain(tensor)
                 ? kiln_tensor_share(tensor, *view, out, err)
                 : kiln_tensor_cast(tensor, device, view->dtype, out, err));
    const kiln_shape map = kiln_map_shape(s->samples, sample);
    if (map.dims[1] == 1 || map.dims[2] * map.dims[3] == 1) return KILN_OK;
    kiln_tensor *planar = *out;
    const kiln_view dense = kiln_view_dense(planar->view.data, view->dtype, &map);
    planar->view = kiln_view_transposed(&dense, (const int[]){0, 2, 3, 1});
    const kiln_status status = kiln_tensor_cast(planar, device, view->dtype, out, err);
    kiln_tensor_free(planar);
    return status;
}

static kiln_status number_classes(kiln_sweep *s, int64_t count, kiln_error *err)
{
    KILN_TRY(kiln_tensor_create(s->model->device, KILN_I32, KILN_SHAPE(count), &s->classes, err));
    int32_t *numbers = malloc(count * sizeof *numbers);
    if (!numbers) return kiln_out_of_memory(err);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = i;
    const kiln_status status = kiln_tensor_write(s->classes, KILN_I32, numbers, err);
    free(numbers);
    return status;
}

static kiln_value dense_input(kiln_graph *g, kiln_dtype dtype, kiln_shape shape)
{
    return kiln_keep_wide(g, kiln_graph_input(g, dtype, shape));
}

/* Picking converts to the model's type as well. */
static kiln_value pick(const kiln_sweep *s, kiln_graph *g, const kiln_tensor *staged,
                       const kiln_shape *sample, kiln_value picks)
{
    const kiln_value all = dense_input(g, staged->view.dtype, kiln_map_shape(s->samples, sample));
    const kiln_value batch = kiln_take(g, all, picks, 0);
    if (batch) g->values.items[batch].dtype = s->model->params.dtype;
    return batch;
}

/* The channels are summed apart first, which has fast kernels. */
static void deliver_sum(kiln_delivery *d, kiln_value map, double *address)
{
    kiln_graph *g = &d->g;
    const kiln_value sum = kiln_reduce(g, KILN_SUM, kiln_reduce(g, KILN_SUM, map, 0xd), 0x2);
    kiln_deliver(d, kiln_copy(g, sum, KILN_F64, kiln_shape_of(g, sum)), address);
}

/* The loss is never narrowed, and the gradient goes back to being a feature map after it. */
static void add_loss(kiln_sweep *s, kiln_delivery *d, const kiln_built *built, kiln_value picks,
                     int batch)
{
    kiln_graph *g = &d->g;
    const kiln_params *params = &s->model->params;
    const kiln_shape shape = kiln_shape_of(g, built->output);
    const kiln_value targets = kiln_keep_wide(g, pick(s, g, s->targets, &s->target, picks));
    const kiln_value classes = dense_input(g, KILN_I32, KILN_SHAPE(1, shape.dims[1], 1, 1));
    kiln_gradient scores = {kiln_keep_wide(g, kiln_copy(g, built->output, params->dtype, shape))};
    const kiln_loss_terms terms = kiln_loss_of(g, s->options.loss, scores.value, targets, classes);
    exchange *on_device = s->on_device.data;
    deliver_sum(d, terms.losses, &on_device->losses);
    deliver_sum(d, terms.hits, &on_device->hits);
    if (s->purpose != KILN_TO_LEARN || g->status) return;

    float *gradients = s->optimiser.gradients.data;
    for (size_t i = 0; i < built->tracked.count; i++) {
        const kiln_tracked *tracked = &built->tracked.items[i];
        kiln_value value = tracked->value;
        if (shape.dims[0] < batch) /* the ranks' values add up to their mean */
            value = kiln_binary(g, KILN_MULTIPLY, value,
                                kiln_scalar(g, value, (double)shape.dims[0] / batch));
        kiln_deliver(d, value, gradients + params->list.items[tracked->param].offset);
    }
    kiln_fuse_norms(g);
    const double share = 1 / (double)(batch * kiln_shape_count(&s->target));
    kiln_differentiate(g, &(kiln_gradient){terms.losses, kiln_fill(g, params->dtype, shape, share)},
                       1, &scores, 1);
    const kiln_gradient seed = {built->output, kiln_copy(g, scores.gradient, params->dtype, shape)};
    if (seed.gradient) g->values.items[seed.gradient].wide = false;
    kiln_deliver_gradients(d, params, &seed, 1, gradients);
}

static kiln_status make_plan(kiln_sweep *s, int batch, kiln_plan **out, kiln_error *err)
{
    const int own = kiln_portion_of(s->options.ranks, batch).count;
    if (!own) return KILN_OK;
    kiln_sequential *model = s->model;
    const bool learns = s->purpose == KILN_TO_LEARN;
    kiln_plan_options options = {KILN_F32, learns, s->options.tuning};
    if (learns && model->params.dtype == KILN_F32)
        KILN_TRY(kiln_device_dtype(model->device, s->options.precision, true, &options.dtype, err));
    kiln_delivery d = {};
    kiln_graph *g = &d.g;
    kiln_graph_init(g);
    const kiln_value picks = kiln_graph_input(g, KILN_I32, KILN_SHAPE(own));
    const kiln_value controls = kiln_graph_input(g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    const kiln_value x = pick(s, g, s->inputs, &model->sample, picks);
    kiln_built built;
    kiln_sequential_build(model, g, &(kiln_build_request){x, learns ? controls : KILN_NONE},
                          &built);
    const kiln_shape output = kiln_sequential_output(model);
    if (s->purpose == KILN_TO_PREDICT)
        kiln_deliver(&d,
                     kiln_reshape(g, built.output, KILN_SHAPE(batch, kiln_shape_count(&output))),
                     s->batch_predictions.data);
    else
        add_loss(s, &d, &built, picks, batch);
    const kiln_status status =
        kiln_delivery_plan(&d, &model->params, model->device, &options, out, err);
    kiln_built_release(&built);
    kiln_delivery_release(&d);
    if (status) return status;

    exchange *on_device = s->on_device.data;
    kiln_plan_bind_input(*out, IN_PICKS, on_device->picks);
    kiln_plan_bind_input(*out, IN_CONTROLS, &on_device->controls);
    kiln_plan_bind_input(*out, IN_SAMPLES, s->inputs->view.data);
    if (s->purpose == KILN_TO_PREDICT) return KILN_OK;
    kiln_plan_bind_input(*out, IN_TARGETS, s->targets->view.data);
    kiln_plan_bind_input(*out, IN_CLASSES, s->classes->view.data);
    return KILN_OK;
}

static kiln_status take_targets(kiln_sweep *s, const kiln_tensor *targets, kiln_error *err)
{
    if (!targets) return kiln_fail(err, KILN_INVALID, "the examples have no targets");
    const kiln_shape output = kiln_sequential_output(s->model);
    s->target = kiln_target_shape(s->options.loss, output);
    KILN_TRY(stage(s, "targets", targets, &s->target, &s->targets, err));
    KILN_TRY(kiln_check_targets(s->options.loss, targets, output.dims[0], err));
    return number_classes(s, output.dims[0], err);
}

static kiln_status make_room_for_predictions(kiln_sweep *s, kiln_error *err)
{
    const kiln_sequential *model = s->model;
    kiln_shape shape = model->layers[model->count - 1].output;
    const size_t each = kiln_shape_count(&shape) * kiln_dtype_size(model->params.dtype);
    shape.dims[0] = s->samples;
    KILN_TRY(kiln_tensor_reserve(model->device, model->params.dtype, shape, &s->predictions, err));
    return kiln_buffer_create(model->device, KILN_DEVICE_MEMORY, each * s->batch,
                              &s->batch_predictions, err);
}

static kiln_status set_up(kiln_sweep *s, kiln_examples examples, kiln_error *err)
{
    kiln_device *device = s->model->device;
    if (!examples.inputs || !kiln_count(&examples.inputs->view))
        return kiln_fail(err, KILN_INVALID, "there are no samples");
    if (s->options.batch < 0) return kiln_fail(err, KILN_INVALID, "the batch is negative");
    s->samples = (int)examples.inputs->view.shape.dims[0];
    s->batch = KILN_MIN(s->options.batch ? s->options.batch : INFERENCE_BATCH, s->samples);
    s->steps = (s->samples - 1) / s->batch + 1;
    KILN_TRY(kiln_ranks_agree(s->options.ranks, err, "%d samples in batches of %d%s", s->samples,
                              s->batch, s->options.in_order ? ", in order" : ""));
    KILN_TRY(stage(s, "inputs", examples.inputs, &s->model->sample, &s->inputs, err));
    KILN_TRY(s->purpose == KILN_TO_PREDICT ? make_room_for_predictions(s, err)
                                           : take_targets(s, examples.targets, err));

    s->exchange_bytes = KILN_ROUND_UP(sizeof(exchange) + sizeof(int32_t) * s->batch, 64);
    KILN_TRY(kiln_buffer_zeroed(device, KILN_DEVICE_MEMORY, s->exchange_bytes, &s->on_device, err));
    KILN_TRY(kiln_buffer_zeroed(device, KILN_PINNED_MEMORY, s->exchange_bytes * s->steps,
                                &s->queued, err));
    if (s->purpose == KILN_TO_LEARN) {
        const kiln_optimiser_kind kind = {KILN_OP_DESCEND, s->options.optimiser.method != KILN_SGD};
        KILN_TRY(kiln_optimiser_init(&s->optimiser, &s->model->params, device, kind,
                                     &((exchange *)s->on_device.data)->descent, err));
        KILN_TRY(kiln_optimiser_expect_ranks(&s->optimiser, s->options.ranks, nullptr, err));
    }
    KILN_TRY(make_plan(s, s->batch, &s->plans[0], err));
    const int rest = s->samples % s->batch;
    return rest ? make_plan(s, rest, &s->plans[1], err) : KILN_OK;
}

kiln_status kiln_sweep_create(kiln_sequential *model, kiln_sweep_purpose purpose,
                              kiln_examples examples, const kiln_fit_options *options,
                              kiln_sweep **out, kiln_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out) return kiln_out_of_memory(err);
    **out = (kiln_sweep){model, purpose, *options};
    const kiln_status status = set_up(*out, examples, err);
    if (status) {
        kiln_sweep_free(*out);
        *out = nullptr;
    }
    return status;
}

void kiln_sweep_free(kiln_sweep *s)
{
    if (!s) return;
    kiln_optimiser_release(&s->optimiser);
    kiln_plan_free(s->plans[0]);
    kiln_plan_free(s->plans[1]);
    kiln_tensor_free(s->inputs);
    kiln_tensor_free(s->targets);
    kiln_tensor_free(s->classes);
    kiln_tensor_free(s->predictions);
    kiln_buffer_release(&s->on_device);
    kiln_buffer_release(&s->queued);
    kiln_buffer_release(&s->batch_predictions);
    free(s);
}

int kiln_sweep_steps(const kiln_sweep *sweep)
{
    return sweep->steps;
}

kiln_optimiser *kiln_sweep_optimiser(kiln_sweep *sweep)
{
    return &sweep->optimiser;
}

kiln_descent *kiln_sweep_descent(kiln_sweep *sweep, int step)
{
    return &exchange_of(sweep, step)->descent;
}

static int32_t *pick_at(const kiln_sweep *s, int place)
{
    return &exchange_of(s, place / s->batch)->picks[place % s->batch];
}

/* Fisher and Yates's shuffle, inside out. */
static void order_samples(kiln_sweep *s, int epoch)
{
    const bool shuffles = s->purpose == KILN_TO_LEARN && !s->options.in_order;
    kiln_random random = kiln_random_stream(s->options.seed, KILN_FOR_PICKS, epoch, 0);
    for (int i = 0; i < s->samples; i++) {
        int32_t *other = pick_at(s, shuffles ? (int)kiln_random_below(&random, i + 1) : i);
        *pick_at(s, i) = *other;
        *other = i;
    }
}

static kiln_status queue_step(kiln_sweep *s, int epoch, int step, kiln_error *err)
{
    kiln_device *device = s->model->device;
    const int count = KILN_MIN(s->batch, s->samples - step * s->batch);
    exchange *mine = exchange_of(s, step);
    const kiln_portion own = kiln_portion_of(s->options.ranks, count);
    memmove(mine->picks, mine->picks + own.first, own.count * sizeof *mine->picks);
    mine->losses = mine->hits = 0;
    mine->controls = (kiln_controls){s->options.seed, epoch * s->steps + step + 1, own.first};
    KILN_TRY(kiln_device_copy(device, s->on_device.data, mine, s->exchange_bytes, err));
    const kiln_buffer *gradients = &s->optimiser.gradients;
    if (own.count)
        KILN_TRY(kiln_plan_run(s->plans[count < s->batch], err));
    else if (gradients->data)
        KILN_TRY(device->backend->zero(device->context, gradients->data, gradients->bytes, err));
    if (s->purpose == KILN_TO_LEARN) KILN_TRY(kiln_optimiser_apply(&s->optimiser, err));
    if (s->purpose != KILN_TO_PREDICT)
        return kiln_device_copy(device, mine, s->on_device.data, offsetof(exchange, controls), err);
    const kiln_buffer *batch = &s->batch_predictions;
    return kiln_device_copy(device, (char *)s->predictions->view.data + step * batch->bytes,
                            batch->data, batch->bytes / s->batch * count, err);
}

kiln_status kiln_sweep_run(kiln_sweep *s, int epoch, kiln_metrics *out, kiln_error *err)
{
    order_samples(s, epoch);
    for (int step = 0; step < s->steps; step++)
        KILN_TRY(queue_step(s, epoch, step, err));
    KILN_TRY(kiln_device_finish(s->model->device, err));
    if (s->purpose == KILN_TO_PREDICT) return KILN_OK;
    double sums[2] = {};
    for (int step = 0; step < s->steps; step++) {
        sums[0] += exchange_of(s, step)->losses;
        sums[1] += exchange_of(s, step)->hits;
    }
    KILN_TRY(kiln_ranks_merge(s->options.ranks, KILN_SUM_DOUBLES, sums, 2, err));
    const double count = (double)s->samples * (double)kiln_shape_count(&s->target);
    *out = (kiln_metrics){sums[0] / count, sums[1] / count};
    return KILN_OK;
}

kiln_status kiln_sequential_predict(kiln_sequential *model, const kiln_tensor *inputs, int batch,
                                    kiln_tensor **out, kiln_error *err)
{
    *out = nullptr;
    kiln_sweep *s;
    KILN_TRY(kiln_sweep_create(model, KILN_TO_PREDICT, (kiln_examples){inputs},
                               &(kiln_fit_options){.batch = batch}, &s, err));
    kiln_status status = kiln_sweep_run(s, 0, &(kiln_metrics){}, err);
    if (!status) status = kiln_tensor_share(s->predictions, s->predictions->view, out, err);
    kiln_sweep_free(s);
    return status;
}

kiln_status kiln_sequential_evaluate(kiln_sequential *model, kiln_examples examples, kiln_loss loss,
                                     int batch, kiln_metrics *out, kiln_error *err)
{
    kiln_sweep *s;
    KILN_TRY(kiln_sweep_create(model, KILN_TO_EVALUATE, examples,
                               &(kiln_fit_options){loss, .batch = batch}, &s, err));
    const kiln_status status = kiln_sweep_run(s, 0, out, err);
    kiln_sweep_free(s);
    return status;
}
