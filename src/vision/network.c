/* Runs a model on raw tensors. The plan takes and gives float32 in C order, and makes its own maps
 * of that, so an input too large for f16 is an overflow like any other. */
#include "vision/network.h"

#include "formats/model.h"
#include "graph/ops.h"
#include "runtime/tensor.h"

#include <stdlib.h>

enum { OWN_OUTPUT = -1 };

struct kiln_network {
    kiln_model *model;
    kiln_device *device;
    kiln_plan_options options;
    int layer;
    kiln_plan *plan;
    kiln_tensor *input, *output; /* which the plan is bound to */
};

kiln_status kiln_inference_options(kiln_device *device, const kiln_run_options *run,
                                   kiln_plan_options *out, kiln_error *err)
{
    *out = (kiln_plan_options){.tuning = run ? run->tuning : KILN_TUNE_CACHED};
    return kiln_device_dtype(device, run ? run->precision : KILN_PRECISION_AUTO, false, &out->dtype,
                             err);
}

static kiln_value add_input(kiln_graph *g, kiln_shape shape)
{
    const kiln_value flat =
        kiln_keep_wide(g, kiln_graph_input(g, KILN_F32, KILN_SHAPE(kiln_shape_count(&shape))));
    if (shape.rank == 3) shape = KILN_SHAPE(1, shape.dims[0], shape.dims[1], shape.dims[2]);
    const kiln_value maps = kiln_reshape(g, flat, shape);
    if (maps) g->values.items[maps].wide = false;
    return maps;
}

/* Returns the shape that the caller sees. */
static kiln_shape add_output(kiln_graph *g, kiln_value value, bool batched)
{
    kiln_shape shape = kiln_shape_of(g, value);
    const kiln_shape flat = KILN_SHAPE(kiln_shape_count(&shape));
    value = kiln_reshape(g, value, flat);
    if (kiln_info_of(g, value).dtype != KILN_F32) value = kiln_copy(g, value, KILN_F32, flat);
    kiln_graph_output(g, kiln_keep_wide(g, value));
    if (!batched && shape.rank > 1 && shape.dims[0] == 1)
        memmove(shape.dims, shape.dims + 1, --shape.rank * sizeof *shape.dims);
    return shape;
}

static kiln_status make_plan(kiln_network *n, kiln_error *err)
{
    kiln_plan_free(n->plan);
    n->plan = nullptr;
    const kiln_shape input = n->input->view.shape;
    kiln_shape output = {};
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    kiln_status status =
        kiln_model_build(n->model, &g, &(kiln_build_request){add_input(&g, input)}, &built, err);
    if (!status) {
        output = add_output(&g, n->layer == OWN_OUTPUT ? built.output : built.layers[n->layer],
                            input.rank == 4);
        status = kiln_plan_create(&g, &n->model->params, n->device, &n->options, &n->plan, err);
    }
    kiln_built_release(&built);
    kiln_graph_release(&g);
    KILN_TRY(status);
    if (!n->output) KILN_TRY(kiln_tensor_reserve(n->device, KILN_F32, output, &n->output, err));
    kiln_plan_bind_input(n->plan, 0, n->input->view.data);
    kiln_plan_bind_output(n->plan, 0, n->output->view.data);
    return kiln_plan_allocate(n->plan, nullptr, err);
}

kiln_status kiln_network_create(kiln_model *model, kiln_device *device,
                                const kiln_run_options *options, kiln_shape input, int layer,
                                kiln_network **out, kiln_error *err)
{
    *out = nullptr;
    const bool batched = input.rank == 4;
    if ((!batched && input.rank != 3) || input.dims[batched] != model->info.channels)
        return kiln_fail(err, KILN_INVALID,
                         "the input is %s, but the model takes NCHW or CHW with %d channels",
                         kiln_shape_print(&input).text, model->info.channels);
    if (layer < OWN_OUTPUT || layer >= model->info.layers)
        return kiln_fail(err, KILN_INVALID, "there is no layer %d; the model's are 0 to %d", layer,
                         model->info.layers - 1);
    kiln_network *n = malloc(sizeof *n);
    if (!n) return kiln_out_of_memory(err);
    *n = (kiln_network){model, kiln_device_hold(device), .layer = layer};
    kiln_status status = kiln_inference_options(device, options, &n->options, err);
    if (!status) status = kiln_tensor_reserve(device, KILN_F32, input, &n->input, err);
    if (!status) status = make_plan(n, err);
    if (status)
        kiln_network_free(n);
    else
        *out = n;
    return status;
}

void kiln_network_free(kiln_network *n)
{
    if (!n) return;
    kiln_plan_free(n->plan);
    kiln_tensor_free(n->input);
    kiln_tensor_free(n->output);
    kiln_device_free(n->device);
    free(n);
}

kiln_shape kiln_network_output_shape(const kiln_network *n)
{
    return n->output->view.shape;
}

static kiln_status run_plan(kiln_network *n, kiln_error *err)
{
    if (!n->plan) KILN_TRY(make_plan(n, err));
    KILN_TRY(kiln_plan_run(n->plan, err));
    KILN_TRY(kiln_device_finish(n->device, err));
    if (n->options.dtype == KILN_F32 || !kiln_plan_overflowed(n->plan)) return KILN_OK;
    n->options.dtype = KILN_F32;
    KILN_TRY(make_plan(n, err));
    return run_plan(n, err);
}

kiln_status kiln_network_run(kiln_network *n, const kiln_tensor *input, kiln_tensor *output,
                             kiln_error *err)
{
    KILN_TRY(kiln_check_same_shape(n->output, output, err));
    KILN_TRY(kiln_tensor_copy_async(n->input, input, err));
    KILN_TRY(run_plan(n, err));
    return kiln_tensor_copy(output, n->output, err);
}

static kiln_status run_on_array(kiln_network *n, const kiln_array *input, kiln_array *out,
                                kiln_error *err)
{
    KILN_TRY(kiln_tensor_write(n->input, KILN_F32, input->values, err));
    KILN_TRY(run_plan(n, err));
    kiln_view host;
    const kiln_status status = kiln_tensor_fetch(n->output, KILN_F32, &host, err);
    *out = (kiln_array){host.shape, host.data};
    return status;
}

kiln_status kiln_model_run(kiln_model *model, kiln_device *device, const kiln_run_options *options,
                           const kiln_array *input, int layer, kiln_array *out, kiln_error *err)
{
    *out = (kiln_array){};
    kiln_network *n;
    KILN_TRY(kiln_network_create(model, device, options, input->shape, layer, &n, err));
    const kiln_status status = run_on_array(n, input, out, err);
    kiln_network_free(n);
    if (status) kiln_array_free(out);
    return status;
}

void kiln_array_free(kiln_array *array)
{
    free(array->values);
    *array = (kiln_array){};
}
