/* Takes the sections through a graph, one after the other. */
#include "formats/darknet/sections.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef struct walk {
    const kiln_model *model;
    kiln_model *surveyed;
    const kiln_notices *notices;
    kiln_scale coarsest;
} walk;

static bool is_learnt(const kiln_param *param)
{
    return param->role == KILN_PARAM_WEIGHT || param->role == KILN_PARAM_OFFSET;
}

static void freeze(kiln_params *params, int from, int until)
{
    for (size_t i = from; until && i < params->list.count; i++) {
        kiln_param *param = &params->list.items[i];
        if (is_learnt(param)) param->frozen_until = KILN_MAX(param->frozen_until, until);
    }
}

/* The keys that every section takes; `first` is this layer's first parameter. */
static void read_learning(kiln_keys *keys, kiln_model *model, int first)
{
    kiln_params *params = &model->params;
    const float rate = (float)kiln_key_real(keys, "learning_rate", 1, 0, FLT_MAX);
    for (size_t i = first; i < params->list.count; i++)
        if (is_learnt(&params->list.items[i])) params->list.items[i].rate = rate;

    const int stop = kiln_key_int(keys, "stopbackward", 0, 0, INT_MAX);
    const bool only_statistics = kiln_key_flag(keys, "train_only_bn", false);
    freeze(params, 0, stop == 1 || only_statistics ? INT_MAX : stop);
    const int skipped = kiln_key_int(keys, "dont_update", 0, 0, INT_MAX - 1);
    freeze(params, first, skipped ? skipped + 1 : 0);
    const int64_t burn_ins = kiln_key_int(keys, "burnin_update", 0, 0, INT_MAX);
    freeze(params, first, (int)KILN_MIN(burn_ins * model->recipe.schedule.burn_in, INT_MAX));

    if (kiln_key_flag(keys, "onlyforward", false)) {
        freeze(params, first, INT_MAX);
        for (int i = 0; i < first; i++)
            if (is_learnt(&params->list.items[i]) && params->list.items[i].frozen_until < INT_MAX)
                kiln_key_obstacle(
                    keys, "onlyforward",
                    "Kiln cannot train with 'onlyforward' while earlier layers learn");
    }
    kiln_keys_against_training(keys, KILN_WORDS("clip"));
    kiln_keys_unsupported(keys, KILN_WORDS("dontload", "dontloadscales"));
}

/* Counts as Darknet does: products and sums of convolutions, cells of pools, and merges. */
static double flops_of(const kiln_graph *g, const kiln_node *node)
{
    const kiln_shape output = kiln_shape_of(g, node->out[0]);
    const double elements = (double)kiln_shape_count(&output);
    if (node->op == KILN_OP_CONV) {
        const kiln_shape filters = kiln_shape_of(g, node->in[KILN_CONV_FILTERS]);
        return 2 * elements * (double)kiln_shape_count(&filters) / (double)filters.dims[0];
    }
    if (node->op == KILN_OP_POOL)
        return elements * node->attr.pool.window.size[0] * node->attr.pool.window.size[1];
    return node->op == KILN_OP_BINARY ? elements : 0;
}

static void survey_layer(const kiln_layer *layer, const char *kind, size_t first_node)
{
    kiln_model *model = layer->surveyed;
    kiln_darknet *darknet = model->description;
    darknet->first_param[layer->number + 1] = (int)model->params.list.count;
    read_learning(layer->keys, model, darknet->first_param[layer->number]);
    kiln_keys_report_unknown(layer->keys);
    if (kiln_layer_failed(layer)) return;

    kiln_layer_info *info = &model->layers[layer->number];
    kiln_format(info->kind, sizeof info->kind, "%s", kind);
    info->output = kiln_shape_of(layer->g, layer->built->layers[layer->number]);
    for (size_t i = first_node; i < layer->g->nodes.count; i++)
        info->flops += flops_of(layer->g, &layer->g->nodes.items[i]);
    model->info.parameters += info->parameters;
}

/* `layer` has its number, its input and all that layers share. */
static void add_layer(walk *w, kiln_layer layer)
{
    const kiln_cfg *cfg = &((const kiln_darknet *)w->model->description)->cfg;
    const kiln_section_kind *kind = kiln_section_kind_of(cfg, layer.number);
    kiln_graph *g = layer.g;
    kiln_keys keys = kiln_keys_of(cfg, layer.number);
    keys.notices = w->notices;
    keys.obstacle = w->surveyed ? &w->surveyed->recipe.obstacle : nullptr;
    const kiln_shape input = kiln_shape_of(g, layer.x);
    if (input.rank != 4 && kind->lower != kiln_lower_route) {
        kiln_key_fail(&keys, nullptr, KILN_BAD_FILE, "cannot follow [region]; only a [route] can");
        kiln_graph_fail(g, keys.status, "%s", keys.error.message);
        return;
    }
    layer.keys = &keys;
    layer.batch = input.dims[0];
    layer.channels = input.dims[1];
    layer.height = input.dims[2];
    layer.width = input.dims[3];
    layer.owner = g->layer = layer.number;

    const size_t first_node = g->nodes.count;
    layer.built->layers[layer.number] = kind->lower(&layer);
    if (w->surveyed) survey_layer(&layer, kind->name, first_node);
    if (!kiln_layer_failed(&layer)) return;

    /* A wrong key explains more than what the graph then made of its fallback. */
    const bool files_fault = w->surveyed && g->status == KILN_INVALID;
    kiln_key_fail(&keys, nullptr, files_fault ? KILN_BAD_FILE : g->status, "%s", g->error.message);
    g->status = keys.status;
    g->error = keys.error;
}

static void add_layers(walk *w, kiln_graph *g, const kiln_build_request *request, kiln_built *out)
{
    const int count = w->model->info.layers, callers_layer = g->layer;
    kiln_scale *scales = calloc(count, sizeof *scales);
    out->layers = calloc(count, sizeof *out->layers);
    if (!scales || !out->layers) {
        free(scales);
        kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    kiln_layer layer = {.g = g,
                        .x = request->input,
                        .scales = scales,
                        .request = request,
                        .built = out,
                        .model = w->model,
                        .surveyed = w->surveyed};
    w->coarsest = (kiln_scale){{1, 1}};
    for (int i = 0; i < count && !g->status; i++) {
        scales[i] = i ? scales[i - 1] : w->coarsest;
        layer.number = i;
        add_layer(w, layer);
        layer.x = out->layers[i];
        for (int axis = 0; axis < 2; axis++)
            w->coarsest.of[axis] = fmax(w->coarsest.of[axis], scales[i].of[axis]);
    }
    out->output = layer.x;
    g->layer = callers_layer;
    free(scales);
}

/* A detector's grids must cover its input exactly, or its boxes would be displaced. */
static kiln_status check_size(const kiln_darknet *darknet, int64_t height, int64_t width,
                              kiln_status failure, kiln_error *err)
{
    for (int axis = 1; axis >= 0; axis--) {
        const char *key = axis ? "width" : "height";
        const long long size = axis ? width : height, stride = darknet->stride[axis];
        const long long below = size - size % stride;
        if (below == size) continue;
        char smaller[32] = "";
        if (below) kiln_format(smaller, sizeof smaller, "%lld or ", below);
        kiln_keys keys = kiln_keys_of(&darknet->cfg, -1);
        kiln_key_fail(&keys, key, failure,
                      "a %s of %lld is not a multiple of the network's stride, %lld; use %s%lld",
                      key, size, stride, smaller, below + stride);
        return kiln_keys_check(&keys, err);
    }
    return KILN_OK;
}

void kiln_darknet_build(const kiln_model *model, kiln_graph *g, const kiln_build_request *request,
                        kiln_built *out)
{
    const kiln_darknet *darknet = model->description;
    const kiln_shape input = kiln_shape_of(g, request->input);
    if (input.rank != 4 || input.dims[1] != model->info.channels)
        kiln_graph_fail(g, KILN_INVALID, "%s takes an input of shape Nx%dxHxW, not %s",
                        darknet->cfg.path, model->info.channels, kiln_shape_print(&input).text);
    if (!g->status && model->info.is_detector)
        g->status = check_size(darknet, input.dims[2], input.dims[3], KILN_INVALID, &g->error);
    add_layers(&(walk){.model = model}, g, request, out);
}

kiln_status kiln_darknet_survey(kiln_model *model, const kiln_notices *notices, kiln_error *err)
{
    kiln_darknet *darknet = model->description;
    const kiln_model_info *info = &model->info;
    darknet->first_param = calloc(info->layers + 1, sizeof *darknet->first_param);
    model->layers = calloc(info->layers, sizeof *model->layers);
    if (!darknet->first_param || !model->layers) return kiln_out_of_memory(err);

    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_shape input = KILN_SHAPE(1, info->channels, info->height, info->width);
    const kiln_build_request request = {kiln_graph_input(&g, KILN_F32, input)};
    if (g.status) kiln_error_prefix(&g.error, "%s: ", darknet->cfg.path);
    kiln_built built = {};
    walk w = {model, model, notices};
    add_layers(&w, &g, &request, &built);
    kiln_status status = kiln_graph_check(&g, err);
    kiln_built_release(&built);
    kiln_graph_release(&g);

    for (int axis = 0; axis < 2; axis++)
        darknet->stride[axis] = (int)fmin(fmax(round(w.coarsest.of[axis]), 1), INT_MAX);
    /* Such a size is also the likeliest cause of layers that did not fit together. */
    if (info->is_detector && (!status || status == KILN_BAD_FILE))
        KILN_TRY(check_size(darknet, info->height, info->width, KILN_BAD_FILE, err));
    return status;
}
