/* What each type of layer needs, and the ops that it stands for. */
#include "train/sequential/model.h"

#include "base/text.h"
#include "graph/definition.h"

#include <math.h>

enum { LARGEST_SETTING = 1 << 24 };

/* One walk through the layers. The first also declares their parameters. */
typedef struct walk {
    kiln_graph *g;
    kiln_params *declared; /* NULL after the first walk */
    int next_param;
    bool flat; /* whether the user sees the value as a vector */
    kiln_value controls;
    kiln_built *built;
} walk;

typedef kiln_value lowering(walk *w, const kiln_layer_spec *spec, kiln_value x);

static kiln_value parameter(walk *w, const char *name, kiln_param_role role, kiln_shape shape)
{
    const kiln_value value = kiln_graph_parameter(w->g, w->next_param++, shape);
    if (!value || !w->declared) return value;
    kiln_param param = {.shape = shape, .role = role, .layer = w->g->layer, .rate = 1};
    kiln_format(param.name, sizeof param.name, "%d.%s", param.layer, name);
    if (kiln_params_add(w->declared, &param) >= 0) return value;
    return kiln_graph_fail(w->g, KILN_NO_MEMORY, "out of host memory");
}

static kiln_value filter(walk *w, const kiln_layer_spec *spec, kiln_value x, kiln_window window,
                         int groups)
{
    if (!kiln_require(w->g, spec->outputs > 0, "it needs a number of outputs")) return KILN_NONE;
    const int64_t inputs = KILN_CEIL_DIV(kiln_dim(w->g, x, 1), groups);
    const kiln_value filters =
        parameter(w, "filters", KILN_PARAM_WEIGHT,
                  KILN_SHAPE(spec->outputs, inputs, window.size[0], window.size[1]));
    const kiln_value bias =
        spec->no_bias ? KILN_NONE
                      : parameter(w, "bias", KILN_PARAM_OFFSET, KILN_SHAPE(spec->outputs));
    return kiln_conv(w->g, x, filters, bias, window, groups);
}

static kiln_value dense(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    kiln_require(w->g, w->flat, "it takes a vector; flatten the map first");
    return filter(w, spec, x, kiln_square_window(1, 1, 0), 1);
}

static kiln_value conv(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    return filter(w, spec, x, kiln_square_window(spec->size, KILN_MAX(spec->stride, 1), spec->pad),
                  KILN_MAX(spec->groups, 1));
}

static kiln_value batch_norm(walk *w, const kiln_layer_spec *, kiln_value x)
{
    const kiln_shape shape = KILN_SHAPE(kiln_dim(w->g, x, 1));
    const kiln_value gamma = parameter(w, "gamma", KILN_PARAM_OFFSET, shape);
    const kiln_value beta = parameter(w, "beta", KILN_PARAM_OFFSET, shape);
    const int first = w->next_param;
    kiln_moments moments;
    moments.mean = parameter(w, "mean", KILN_PARAM_STATISTIC, shape);
    moments.variance = parameter(w, "variance", KILN_PARAM_STATISTIC, shape);
    if (w->controls) {
        moments = kiln_moments_of(w->g, x);
        if (!KILN_PUSH(w->built->tracked, (kiln_tracked){first, moments.mean}) ||
            !KILN_PUSH(w->built->tracked, (kiln_tracked){first + 1, moments.variance}))
            kiln_graph_fail(w->g, KILN_NO_MEMORY, "out of host memory");
    }
    return kiln_batch_norm(w->g, x, gamma, beta, moments, 1e-5f);
}

static kiln_value pool(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    kiln_require(w->g, spec->pad <= spec->size / 2, "its padding is more than half its size");
    return kiln_pool(
        w->g, spec->type == KILN_LAYER_MAX_POOL ? KILN_MAXIMUM : KILN_MEAN, x,
        kiln_square_window(spec->size, spec->stride ? spec->stride : spec->size, spec->pad));
}

static kiln_value flatten(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    const kiln_shape shape = kiln_shape_of(w->g, x);
    w->flat = true;
    if (spec->type == KILN_LAYER_GLOBAL_MEAN_POOL) return kiln_reduce(w->g, KILN_MEAN, x, 0xc);
    return kiln_reshape(w->g, x,
                        KILN_SHAPE(shape.dims[0], kiln_shape_count(&shape) / shape.dims[0], 1, 1));
}

static kiln_value upsample(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    return kiln_upsample(w->g, x, spec->size, spec->size);
}

static kiln_value dropout(walk *w, const kiln_layer_spec *spec, kiln_value x)
{
    kiln_require(w->g, spec->value >= 0 && spec->value < 1,
                 "it needs a probability from 0 up to 1, not %g", spec->value);
    return w->controls ? kiln_dropout(w->g, x, w->controls, spec->value, w->g->layer) : x;
}

static kiln_value gelu(walk *w, const kiln_layer_spec *, kiln_value x)
{
    return kiln_evaluate_function(w->g, KILN_GELU, x);
}

static kiln_value softmax(walk *w, const kiln_layer_spec *, kiln_value x)
{
    return kiln_softmax(w->g, x, 1);
}

static const struct {
    const char *name;
    lowering *lower; /* NULL for an activation */
    bool windowed;
    kiln_activation_kind activation;
} types[KILN_LAYER_TYPES] = {
    [KILN_LAYER_DENSE] = {"dense", dense},
    [KILN_LAYER_CONV] = {"conv", conv, true},
    [KILN_LAYER_BATCH_NORM] = {"batch_norm", batch_norm},
    [KILN_LAYER_MAX_POOL] = {"max_pool", pool, true},
    [KILN_LAYER_MEAN_POOL] = {"mean_pool", pool, true},
    [KILN_LAYER_GLOBAL_MEAN_POOL] = {"global_mean_pool", flatten},
    [KILN_LAYER_UPSAMPLE] = {"upsample", upsample, true},
    [KILN_LAYER_FLATTEN] = {"flatten", flatten},
    [KILN_LAYER_DROPOUT] = {"dropout", dropout},
    [KILN_LAYER_SCALE] = {"scale", .activation = KILN_AFFINE},
    [KILN_LAYER_RELU] = {"relu", .activation = KILN_LEAKY},
    [KILN_LAYER_SIGMOID] = {"sigmoid", .activation = KILN_LOGISTIC},
    [KILN_LAYER_TANH] = {"tanh", .activation = KILN_TANH},
    [KILN_LAYER_SWISH] = {"swish", .activation = KILN_SWISH},
    [KILN_LAYER_MISH] = {"mish", .activation = KILN_MISH},
    [KILN_LAYER_GELU] = {"gelu", gelu},
    [KILN_LAYER_SOFTMAX] = {"softmax", softmax},
};

const char *kiln_layer_type_name(kiln_layer_type type)
{
    return (unsigned)type < KILN_LAYER_TYPES ? types[type].name : "unknown";
}

static bool check(walk *w, const kiln_layer_spec *spec)
{
    if (!kiln_require(w->g, (unsigned)spec->type < KILN_LAYER_TYPES, "there is no such type"))
        return false;
    const int settings[] = {spec->outputs, spec->size, spec->stride, spec->pad, spec->groups};
    for (int i = 0; i < KILN_LENGTH(settings); i++)
        kiln_require(w->g, settings[i] >= 0 && settings[i] <= LARGEST_SETTING,
                     "%d is not from 0 to %d", settings[i], LARGEST_SETTING);
    kiln_require(w->g, isfinite(spec->value), "its value is not finite");
    kiln_require(w->g, spec->type != KILN_LAYER_SCALE || spec->value != 0, "it needs a factor");
    if (types[spec->type].windowed) {
        kiln_require(w->g, !w->flat, "it takes a map, not a vector");
        kiln_require(w->g, spec->size > 0, "it needs a size");
    }
    return !w->g->status;
}

static void describe(const walk *w, const kiln_layer_spec *spec, kiln_value y,
                     kiln_layer_info *info)
{
    info->output = kiln_shape_of(w->g, y);
    if (w->flat) info->output = KILN_SHAPE(1, info->output.dims[1]);
    kiln_format(info->kind, sizeof info->kind, "%s", types[spec->type].name);
    if (types[spec->type].windowed)
        kiln_format(info->details, sizeof info->details, "%dx%d", spec->size, spec->size);
    else if (spec->value != 0)
        kiln_format(info->details, sizeof info->details, "%g", spec->value);
    const kiln_node *node = kiln_producer(w->g, y);
    if (!node || node->layer != w->g->layer || !kiln_op_of(node->op)->flops) return;
    const kiln_call call = kiln_graph_call(w->g, node);
    info->flops = kiln_op_of(node->op)->flops(&call);
}

static kiln_value walk_layers(const kiln_sequential *model, walk *w, kiln_value x)
{
    kiln_graph *g = w->g;
    g->parameter_dtype = model->params.dtype;
    w->flat = model->sample.rank == 1;
    for (int i = 0; i < model->count && !g->status; i++) {
        const kiln_layer_spec *spec = &model->specs[i];
        g->layer = i;
        if (check(w, spec))
            x = types[spec->type].lower
                    ? types[spec->type].lower(w, spec, x)
                    : kiln_apply(g, x,
                                 (kiln_activation){types[spec->type].activation, spec->value});
        if (g->status)
            kiln_error_prefix(&g->error, "layer %d (%s): ", i, kiln_layer_type_name(spec->type));
        else if (w->declared)
            describe(w, spec, x, &model->layers[i]);
    }
    g->layer = -1;
    return x;
}

kiln_status kiln_sequential_lay_out(kiln_sequential *model, kiln_error *err)
{
    kiln_graph g;
    kiln_graph_init(&g);
    walk_layers(model, &(walk){&g, &model->params},
                kiln_graph_input(&g, model->params.dtype, kiln_map_shape(1, &model->sample)));
    const kiln_status status = kiln_graph_check(&g, err);
    kiln_graph_release(&g);
    for (size_t i = 0; i < model->params.list.count; i++) {
        const kiln_param *param = &model->params.list.items[i];
        model->layers[param->layer].parameters += (uint64_t)kiln_shape_count(&param->shape);
    }
    return status;
}

void kiln_sequential_build(const kiln_sequential *model, kiln_graph *g,
                           const kiln_build_request *request, kiln_built *out)
{
    *out = (kiln_built){};
    out->output =
        walk_layers(model, &(walk){g, .controls = request->controls, .built = out}, request->input);
}
