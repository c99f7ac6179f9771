/* Saves a model's first layers, as a start for training another. */
#include "cli/console.h"
#include "cli/options.h"
#include "command/commands.h"
#include "formats/darknet/darknet.h"

static kiln_status save_layers(const request *r, kiln_model *model, int layers, kiln_error *err)
{
    for (size_t i = 0; i < model->params.list.count; i++) {
        const kiln_param *param = &model->params.list.items[i];
        if (param->layer < layers && param->role != KILN_PARAM_CONSTANT && !param->loaded)
            return kiln_fail(err, KILN_BAD_FILE, "%s has no weights that fit layer %d of %s",
                             r->weights, param->layer, r->cfg);
    }
    model->images_seen = 0;
    print_line(stderr, "Saving weights to %s", r->output);
    kiln_output file;
    KILN_TRY(kiln_output_open(r->output, &file, err));
    kiln_status status = kiln_darknet_write_layers(model, layers, file.stream, err);
    if (!status) status = kiln_output_commit(&file, err);
    kiln_output_discard(&file);
    return status;
}

kiln_status partial(const request *r, const kiln_data_file *, kiln_error *err)
{
    int layers;
    kiln_error expected;
    if (!read_int(&(option){.least = 1, .most = INT_MAX}, r->layers, &layers, &expected))
        return kiln_fail(err, KILN_INVALID, "LAYERS must be a whole number from 1, not '%s'",
                         r->layers);
    if (kiln_is_same_file(r->output, r->weights) || kiln_is_same_file(r->output, r->cfg))
        return kiln_fail(err, KILN_INVALID, "the result would replace its own source, %s",
                         r->output);
    kiln_model *model;
    KILN_TRY(load_cfg(r->cfg, &(kiln_model_options){r->weights, .policy = KILN_WEIGHTS_START},
                      &model, err));
    const kiln_status status = save_layers(r, model, KILN_MIN(layers, model->info.layers), err);
    kiln_model_free(model);
    return status;
}
