/* The values of parameters that no file provides. */
#include "formats/darknet/darknet.h"

#include "math/random.h"

#include <math.h>

static void fill(float *values, int64_t count, float value)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

static void fill_uniform(float *values, int64_t count, float bound, uint64_t seed, int param)
{
    kiln_random stream = kiln_random_stream(seed, KILN_FOR_WEIGHTS, 0, (uint32_t)param);
    for (int64_t i = 0; i < count; i++)
        values[i] = kiln_random_uniform(&stream, -bound, bound);
}

/* A model that is to run as it is has no batch statistics to keep its maps in range. Darknet's
 * filters shrink a map at every layer, so that no depth of residual sums overflows f16; biases
 * keep it from fading to zeros and subnormals, which would be timed unlike real data. */
static void initialise_param(kiln_model *model, int index, uint64_t seed, bool runs_untrained)
{
    const kiln_darknet *darknet = model->description;
    const kiln_block *block = &darknet->blocks.items[index];
    const kiln_param *param = &model->params.list.items[index];
    float *values = model->params.host + param->offset;
    const int64_t count = kiln_shape_count(&param->shape);
    switch (block->kind) {
    case KILN_BLOCK_FILTERS: {
        const int64_t fan_in = count / param->shape.dims[0];
        fill_uniform(values, count, sqrtf(2.0f / (float)fan_in), seed, index);
        break;
    }
    case KILN_BLOCK_BIAS:
        if (runs_untrained) fill_uniform(values, count, 0.5f, seed, index);
        break;
    case KILN_BLOCK_GAMMA:
    case KILN_BLOCK_BLEND: fill(values, count, 1); break;
    case KILN_BLOCK_MEAN: break;
    case KILN_BLOCK_VARIANCE: fill(values, count, runs_untrained ? 1 : 0); break;
    case KILN_BLOCK_CONSTANT:
        for (int64_t i = 0; i < count; i++)
            values[i] = block->pattern[i % block->pattern_length];
        break;
    }
}

static void apply_prior(kiln_model *model, const kiln_predictor *predictor)
{
    const kiln_darknet *darknet = model->description;
    const int *range = &darknet->first_param[predictor->layer];
    const float prior = predictor->objectness_prior;
    for (int i = range[0]; prior > 0 && i < range[1]; i++) {
        const kiln_param *param = &model->params.list.items[i];
        if (darknet->blocks.items[i].kind != KILN_BLOCK_BIAS || param->loaded) continue;
        float *objectness = model->params.host + param->offset + predictor->fields - 1;
        for (int64_t slot = 0; slot < predictor->slots; slot++)
            objectness[slot * (predictor->fields + model->info.classes)] =
                logf(prior / (1 - prior));
    }
}

void kiln_darknet_initialise(kiln_model *model, const kiln_model_options *options)
{
    const kiln_darknet *darknet = model->description;
    for (int i = 0; i < (int)model->params.list.count; i++)
        if (!model->params.list.items[i].loaded)
            initialise_param(model, i, options->seed, options->policy != KILN_WEIGHTS_START);
    for (int i = 0; i < darknet->predictor_count; i++)
        apply_prior(model, &darknet->predictors[i]);
}
