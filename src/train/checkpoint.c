#include "train/checkpoint.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define FORMAT_VERSION "1"

/* Each parameter has a tensor in each set that the run has. */
enum { WEIGHTS, VELOCITY, AVERAGE, SQUARES, SETS };
static const char *const set_names[SETS] = {"weights", "velocity", "average", "squares"};

typedef struct name {
    char text[64];
} name;

static name name_of(int set, const kiln_param *param)
{
    name n;
    kiln_format(n.text, sizeof n.text, "%s.%s", set_names[set], param->name);
    return n;
}

static const kiln_buffer *buffer_of(const kiln_optimiser *o, int set)
{
    return set == VELOCITY ? &o->velocity : set == AVERAGE ? &o->average : &o->squares;
}

static kiln_status write_file(const char *path, const kiln_run_state *state,
                              const kiln_named_view *tensors, size_t count, kiln_error *err)
{
    name seed, passes, step, seconds, model, weights, best_step, best_score;
    kiln_format(seed.text, sizeof seed.text, "%" PRIu64, state->seed);
    kiln_format(passes.text, sizeof passes.text, "%d", state->passes);
    kiln_format(step.text, sizeof step.text, "%d", state->progress.step);
    kiln_format(seconds.text, sizeof seconds.text, "%.3f", state->progress.seconds);
    kiln_format(model.text, sizeof model.text, "%" PRIu64, state->origin.model);
    kiln_format(weights.text, sizeof weights.text, "%" PRIu64, state->origin.weights);
    kiln_format(best_step.text, sizeof best_step.text, "%d", state->progress.best_step);
    kiln_format(best_score.text, sizeof best_score.text, "%.17g", state->progress.best_score);
    const kiln_metadata metadata[] = {{"kiln_checkpoint", FORMAT_VERSION},
                                      {"seed", seed.text},
                                      {"passes", passes.text},
                                      {"step", step.text},
                                      {"seconds", seconds.text},
                                      {"best_step", best_step.text},
                                      {"best_score", best_score.text},
                                      {"model_hash", model.text},
                                      {"weights_hash", weights.text},
                                      state->notes[0],
                                      state->notes[1],
                                      state->notes[2]};
    size_t keys = KILN_LENGTH(metadata);
    while (!metadata[keys - 1].key)
        keys--;
    return kiln_safetensors_write(path, tensors, count, metadata, keys, err);
}

kiln_status kiln_checkpoint_write(const char *path, const kiln_run_state *state,
                                  const kiln_optimiser *o, kiln_error *err)
{
    const kiln_params *params = o->params;
    const size_t count = params->list.count;
    float *copies = malloc((SETS - 1) * o->velocity.bytes + 1);
    name *names = calloc(SETS * count + 1, sizeof *names);
    kiln_named_view *tensors = calloc(SETS * count + 1, sizeof *tensors);
    uint8_t *loaded = malloc(count + 1);
    kiln_status status = copies && names && tensors && loaded ? KILN_OK : kiln_out_of_memory(err);
    size_t used = 0;
    for (int set = 0; set < SETS && !status; set++) {
        if (set != WEIGHTS && !buffer_of(o, set)->data) continue;
        float *base = set == WEIGHTS ? params->host : copies + (set - 1) * params->floats;
        if (set != WEIGHTS)
            status =
                kiln_device_copy(o->device, base, buffer_of(o, set)->data, o->velocity.bytes, err);
        for (size_t i = 0; i < count; i++, used++) {
            loaded[i] = params->list.items[i].loaded;
            names[used] = name_of(set, &params->list.items[i]);
            tensors[used] =
                (kiln_named_view){names[used].text, kiln_params_view(params, base, (int)i)};
        }
    }
    if (!status) status = kiln_device_finish(o->device, err);
    if (!status) {
        tensors[used++] = (kiln_named_view){
            "pretrained", kiln_view_dense(loaded, KILN_U8, &KILN_SHAPE((int64_t)count))};
        status = write_file(path, state, tensors, used, err);
    }
    free(copies);
    free(names);
    free(tensors);
    free(loaded);
    return status;
}

static kiln_status read_tensor(const kiln_safetensors *file, const char *key, const kiln_view *to,
                               kiln_error *err)
{
    const kiln_view *stored = kiln_safetensors_tensor(file, key);
    if (!stored || !kiln_shape_equal(&stored->shape, &to->shape))
        return kiln_fail(err, KILN_BAD_FILE, "it has no %s of %s, so it is not from this model",
                         key, kiln_shape_print(&to->shape).text);
    kiln_view_copy(to, stored);
    return KILN_OK;
}

static kiln_status read_set(const kiln_safetensors *file, int set, const kiln_params *params,
                            float *base, kiln_error *err)
{
    for (size_t i = 0; i < params->list.count; i++) {
        const kiln_view to = kiln_params_view(params, base, (int)i);
        KILN_TRY(read_tensor(file, name_of(set, &params->list.items[i]).text, &to, err));
    }
    return KILN_OK;
}

static double number_at(const kiln_safetensors *file, const char *key)
{
    const char *text = kiln_safetensors_metadata(file, key);
    const double number = text ? kiln_parse_number(text, nullptr) : -1;
    return number >= 0 && number <= INT32_MAX ? number : -1;
}

static uint64_t bits_at(const kiln_safetensors *file, const char *key)
{
    const char *text = kiln_safetensors_metadata(file, key);
    return text ? strtoull(text, nullptr, 10) : 0;
}

kiln_status kiln_checkpoint_restore_model(const kiln_safetensors *file, kiln_params *params,
                                          kiln_run_state *state, kiln_error *err)
{
    const char *version = kiln_safetensors_metadata(file, "kiln_checkpoint"),
               *seed = kiln_safetensors_metadata(file, "seed");
    if (version && strcmp(version, FORMAT_VERSION) != 0)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "it has format %.20s, and this Kiln reads up to " FORMAT_VERSION, version);
    *state = (kiln_run_state){bits_at(file, "seed"),
                              (int)number_at(file, "passes"),
                              {.step = (int)number_at(file, "step"),
                               .seconds = number_at(file, "seconds"),
                               .best_step = (int)fmax(number_at(file, "best_step"), 0),
                               .best_score = fmax(number_at(file, "best_score"), 0)},
                              {bits_at(file, "model_hash"), bits_at(file, "weights_hash")}};
    const kiln_view *loaded = kiln_safetensors_tensor(file, "pretrained");
    if (!version || !seed || !loaded || state->passes < 1 || state->progress.step < 0)
        return kiln_fail(err, KILN_BAD_FILE, "it is not a Kiln checkpoint");
    KILN_TRY(read_set(file, WEIGHTS, params, params->host, err));
    if (loaded->shape.rank != 1 || kiln_count(loaded) != (int64_t)params->list.count)
        return kiln_fail(err, KILN_BAD_FILE, "it has other layers than this model");
    for (size_t i = 0; i < params->list.count; i++)
        params->list.items[i].loaded = kiln_load(loaded, (int64_t)i) != 0;
    kiln_params_changed(params, nullptr);
    return KILN_OK;
}

kiln_status kiln_checkpoint_restore_optimiser(const kiln_safetensors *file, kiln_optimiser *o,
                                              kiln_error *err)
{
    float *values = calloc(1, o->velocity.bytes);
    kiln_status status = values ? KILN_OK : kiln_out_of_memory(err);
    for (int set = VELOCITY; set < SETS && !status; set++) {
        if (!buffer_of(o, set)->data) continue;
        status = read_set(file, set, o->params, values, err);
        if (!status)
            status = kiln_device_copy(o->device, buffer_of(o, set)->data, values, o->velocity.bytes,
                                      err);
    }
    free(values);
    return status;
}
