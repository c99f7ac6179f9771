/* Makes one graph of a .dnnmark file's layers, and times it. */
#include "formats/dnnmark/dnnmark.h"
#include "math/random.h"
#include "plan/benchmark.h"

#include <stdlib.h>

static kiln_shape input_shape(const kiln_dnnmark_layer *layer, const kiln_dnnmark_options *options)
{
    return KILN_SHAPE(options->run.batch ? options->run.batch : layer->input[0], layer->input[1],
                      options->height ? options->height : layer->input[2],
                      options->width ? options->width : layer->input[3]);
}

/* `results` and `sources` have room for a value for each layer. */
static kiln_status build(const kiln_dnnmark *file, const kiln_dnnmark_options *options,
                         kiln_graph *g, kiln_params *params, kiln_value *results,
                         kiln_value *sources, kiln_error *err)
{
    const kiln_dnnmark_layer *layers = file->layers.items;
    const int count = (int)file->layers.count;
    int source_count = 0;
    for (int i = 0; i < count; i++) {
        const kiln_dnnmark_layer *layer = &layers[i];
        g->layer = i;
        kiln_value x;
        if (layer->previous < 0) {
            x = kiln_graph_input(g, KILN_F32, input_shape(layer, options));
            if (!layer->no_propagation) sources[source_count++] = x;
        } else if (options->backward && layer->no_propagation) {
            /* DNNMark still runs the earlier layers backward, so the chain is cut in two. */
            x = kiln_graph_input(g, KILN_F32, kiln_shape_of(g, results[layer->previous]));
        } else {
            x = results[layer->previous];
        }
        results[i] = kiln_dnnmark_lower(layer, g, params, x);
        if (g->status)
            return kiln_fail(err, g->status, "%s:%d: %s", file->path, layer->line,
                             g->error.message);
    }
    for (int i = 0; i < count; i++)
        if (layers[i].previous >= 0 && !(options->backward && layers[i].no_propagation))
            results[layers[i].previous] = KILN_NONE;
    for (int i = 0; i < count; i++)
        if (results[i]) kiln_graph_output(g, results[i]);
    if (options->backward) kiln_add_backward_pass(g, params, sources, source_count);
    return kiln_graph_check(g, err);
}

/* DNNMark's own weights are all positive, and would overflow 16 bits within a few layers. */
static kiln_status draw_parameters(kiln_params *params, kiln_error *err)
{
    KILN_TRY(kiln_params_allocate(params, err));
    for (size_t p = 0; p < params->list.count; p++) {
        const kiln_param *param = &params->list.items[p];
        const int64_t count = kiln_shape_count(&param->shape);
        const float bound = param->role == KILN_PARAM_WEIGHT
                                ? sqrtf(6 * (float)param->shape.dims[0] / (float)count)
                                : 1;
        kiln_random random = kiln_random_stream(0, KILN_FOR_WEIGHTS, 0, (uint32_t)p);
        for (int64_t i = 0; i < count; i++)
            params->host[param->offset + i] = kiln_random_uniform(&random, -bound, bound);
    }
    return KILN_OK;
}

static kiln_status time_file(const kiln_dnnmark *file, kiln_device *device,
                             const kiln_dnnmark_options *options, unsigned extras, kiln_timing *out,
                             kiln_error *err)
{
    kiln_value *values = calloc(2 * file->layers.count, sizeof *values);
    if (!values) return kiln_out_of_memory(err);
    kiln_graph g;
    kiln_params params;
    kiln_graph_init(&g);
    kiln_params_init(&params);
    kiln_status status =
        build(file, options, &g, &params, values, values + file->layers.count, err);
    if (!status) status = kiln_require_room(device, params.floats * sizeof(float), err);
    if (!status) status = draw_parameters(&params, err);
    if (!status)
        status = kiln_time_graph(&g, &params, device, &options->run, options->backward, extras, out,
                                 err);
    kiln_params_release(&params);
    kiln_graph_release(&g);
    free(values);
    return status;
}

kiln_status kiln_time_dnnmark(const char *path, kiln_device *device,
                              const kiln_dnnmark_options *options, unsigned extras,
                              kiln_timing *out, kiln_error *err)
{
    *out = (kiln_timing){};
    const kiln_dnnmark_options chosen = options ? *options : (kiln_dnnmark_options){};
    kiln_dnnmark file;
    kiln_status status = kiln_dnnmark_read(path, &chosen.notices, &file, err);
    if (!status) status = time_file(&file, device, &chosen, extras, out, err);
    kiln_dnnmark_release(&file);
    return status;
}
