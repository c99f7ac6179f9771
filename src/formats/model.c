#include "formats/model.h"

#include "formats/darknet/darknet.h"
#include "formats/names.h"
#include "formats/onnx/onnx.h"
#include "formats/source.h"

#include <stdlib.h>

static kiln_status load_names(kiln_model *model, const kiln_source *source, const char *path,
                              const kiln_adaptation *adaptation, kiln_error *err)
{
    const int classes = model->info.classes;
    /* The file beside the cfg names the classes that the model had before. */
    if (!path && !adaptation->classes && kiln_is_file(source->names.text))
        path = source->names.text;
    const char **names;
    KILN_TRY(path && !adaptation->names ? kiln_names_read(path, classes, &names, err)
                                        : kiln_names_copy(adaptation->names, classes, &names, err));
    model->info.names = names;
    return KILN_OK;
}

/* Sets *path to NULL where the weights are to be random. */
static kiln_status choose_weights(const kiln_source *source, const kiln_model_options *options,
                                  const char **path, kiln_error *err)
{
    *path = options->weights;
    if (*path) return KILN_OK;
    const bool beside = kiln_is_file(source->weights.text);
    if (options->policy == KILN_WEIGHTS_START) {
        if (beside)
            kiln_notify(&options->notices,
                        "starting from random weights; to start from %s, give it as the weights",
                        source->weights.text);
    } else if (beside) {
        *path = source->weights.text;
    } else if (options->policy == KILN_WEIGHTS_REQUIRED) {
        if (source->text)
            return kiln_fail(err, KILN_INVALID,
                             "the built-in model '%s' comes without weights; train it, and use "
                             "the folder that training writes as the model",
                             source->cfg.text);
        return kiln_fail(err, KILN_IO, "no weights were given for %s, and there is no %s",
                         source->cfg.text, source->weights.text);
    }
    return KILN_OK;
}

static kiln_status load_weights(kiln_model *model, const kiln_source *source,
                                const kiln_model_options *options, kiln_error *err)
{
    if (options->policy == KILN_WEIGHTS_NONE) return KILN_OK;
    const char *path;
    KILN_TRY(choose_weights(source, options, &path, err));
    KILN_TRY(kiln_params_allocate(&model->params, err));
    if (path) KILN_TRY(kiln_darknet_read_weights(model, path, options, err));
    kiln_darknet_initialise(model, options);
    kiln_params_changed(&model->params, nullptr);
    return KILN_OK;
}

static kiln_status load_onnx(kiln_model *model, const kiln_source *source,
                             const kiln_model_options *options, const kiln_adaptation *adaptation,
                             kiln_error *err)
{
    KILN_TRY(kiln_onnx_load(source->cfg.text, options, model, err));
    if (adaptation->classes || options->policy == KILN_WEIGHTS_START)
        return kiln_fail(err, KILN_UNSUPPORTED, "%s", model->recipe.obstacle.message);
    return model->info.names ? KILN_OK : load_names(model, source, options->names, adaptation, err);
}

static kiln_status load(kiln_model *model, const char *name, const kiln_model_options *options,
                        const kiln_adaptation *adaptation, kiln_error *err)
{
    if (!name) return kiln_fail(err, KILN_INVALID, "no model was named");
    if ((unsigned)options->policy > KILN_WEIGHTS_NONE)
        return kiln_fail(err, KILN_INVALID, "%d is not a policy for weights", options->policy);
    kiln_source source;
    KILN_TRY(kiln_source_find(name, &source, err));
    if ((unsigned)options->preprocess > KILN_PREPROCESS_YOLO)
        return kiln_fail(err, KILN_INVALID, "%d is not a kind of preprocessing",
                         options->preprocess);
    if (kiln_has_extension(source.cfg.text, ".onnx"))
        return load_onnx(model, &source, options, adaptation, err);
    if (options->preprocess)
        return kiln_fail(err, KILN_INVALID,
                         "%s says how its images are prepared; --preprocess is for ONNX models",
                         source.cfg.text);
    model->built_in = source.text != nullptr;
    KILN_TRY(kiln_darknet_load(source.cfg.text, source.text, options, adaptation, model, err));
    KILN_TRY(load_names(model, &source, options->names, adaptation, err));
    return load_weights(model, &source, options, err);
}

kiln_status kiln_model_load_adapted(const char *source, const kiln_model_options *options,
                                    const kiln_adaptation *adaptation, kiln_model **out,
                                    kiln_error *err)
{
    *out = nullptr;
    kiln_model *model = calloc(1, sizeof *model);
    if (!model) return kiln_out_of_memory(err);
    kiln_params_init(&model->params);
    const kiln_status status = load(model, source, options ? options : &(kiln_model_options){},
                                    adaptation ? adaptation : &(kiln_adaptation){}, err);
    if (status)
        kiln_model_free(model);
    else
        *out = model;
    return status;
}

kiln_status kiln_model_load(const char *source, const kiln_model_options *options, kiln_model **out,
                            kiln_error *err)
{
    return kiln_model_load_adapted(source, options, nullptr, out, err);
}

void kiln_model_free(kiln_model *model)
{
    if (!model) return;
    if (model->format) model->format->free(model->description);
    kiln_params_release(&model->params);
    free((void *)model->info.names);
    free(model->layers);
    free(model);
}

kiln_status kiln_model_save(kiln_model *model, const char *folder, kiln_error *err)
{
    if (!model->params.host)
        return kiln_fail(err, KILN_INVALID,
                         "a model that was loaded without weights cannot be saved");
    KILN_TRY(kiln_params_fetch(&model->params, err));
    KILN_TRY(kiln_make_folder(folder, err));
    return model->format->save(model, folder, err);
}

kiln_status kiln_check_detect_options(const kiln_detect_options *options, kiln_error *err)
{
    if (options->threshold >= 0 && options->threshold <= 1 && options->overlap >= 0 &&
        options->overlap <= 1 && options->limit >= 0)
        return KILN_OK;
    return kiln_fail(
        err, KILN_INVALID,
        "the threshold and the overlap must be from 0 to 1, and the limit not negative");
}

kiln_model_info kiln_model_describe(const kiln_model *model)
{
    return model->info;
}

const kiln_layer_info *kiln_model_layers(const kiln_model *model)
{
    return model->layers;
}

kiln_status kiln_model_build(const kiln_model *model, kiln_graph *g,
                             const kiln_build_request *request, kiln_built *out, kiln_error *err)
{
    *out = (kiln_built){};
    if (!g->status) model->format->build(model, g, request, out);
    return kiln_graph_check(g, err);
}

void kiln_built_release(kiln_built *built)
{
    free(built->layers);
    free(built->other_outputs.items);
    free(built->tracked.items);
    *built = (kiln_built){};
}
