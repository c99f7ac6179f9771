/* Loads and runs networks. */
#include "formats/model.h"
#include "library/library.h"

#include <stdatomic.h>

#define LIES_AT(type, field, offset)                                                               \
    static_assert(offsetof(type, field) == (offset), #type "." #field " is where Darknet has it")

LIES_AT(network, layers, 104);
LIES_AT(network, inputs, 260);
LIES_AT(network, h, 276);
LIES_AT(network, letter_box, 348);
LIES_AT(layer, outputs, 108);
LIES_AT(layer, out_h, 144);
LIES_AT(layer, classes, 396);
LIES_AT(layer, nms_kind, 1016);
LIES_AT(layer, output, 1120);
static_assert(sizeof(network) == 656 && sizeof(layer) == 2616 && sizeof(detection) == 88,
              "structs are passed by value and in arrays");

static atomic_int chosen_gpu;

void cuda_set_device(int n)
{
    chosen_gpu = n;
}

static void print_notice(void *, const char *message)
{
    complain(message);
}

kiln_status open_model(const char *cfg, const char *weights, int gpu, kiln_model **model,
                       kiln_device **device, kiln_error *err)
{
    const bool trained = weights && *weights;
    const kiln_model_options options = {
        trained ? weights : nullptr, .policy = trained ? KILN_WEIGHTS_REQUIRED : KILN_WEIGHTS_START,
        .notices = {print_notice}};
    KILN_TRY(load_cfg(cfg, &options, model, err));
    KILN_TRY(kiln_device_open(device_of_gpu(gpu).text, 0, device, err));
    fprintf(stderr, "libdarknet: Kiln %s on %s\n", kiln_version(),
            kiln_device_describe(*device).id);
    return KILN_OK;
}

static layer describe_layer(const kiln_model *model, int number)
{
    const kiln_shape *shape = &model->layers[number].output;
    layer out = {type_of_layer(&model->layers[number]), .outputs = (int)kiln_shape_count(shape),
                 .out_c = (int)shape->dims[1], .out_h = (int)shape->dims[2],
                 .out_w = (int)shape->dims[3]};
    if (!is_head(out.type)) return out;
    out.classes = model->info.classes;
    out.beta_nms = model->suppression.beta ? model->suppression.beta : 0.6f;
    out.nms_kind = !model->suppression.beta ? DEFAULT_NMS
                   : out.beta_nms == 0.6f   ? GREEDY_NMS
                                            : DIOU_NMS;
    return out;
}

network *load_network(char *cfg, char *weights, int clear)
{
    (void)clear; /* concerns training */
    kiln_error err;
    struct network_state *state = allocate(1, sizeof *state);
    require(open_model(cfg, weights, chosen_gpu, &state->model, &state->device, &err), &err);
    const kiln_model *model = state->model;
    const kiln_model_info *info = &model->info;
    network *net = allocate(1, sizeof *net);
    *net = (network){info->layers,
                     KILN_MAX(model->recipe.batch / model->recipe.subdivisions, 1),
                     .layers = allocate(info->layers, sizeof(layer)),
                     .inputs = info->width * info->height * info->channels,
                     .h = info->height,
                     .w = info->width,
                     .c = info->channels,
                     .letter_box = model->preprocessing.fit == KILN_LETTERBOX,
                     .state = state};
    for (int i = 0; i < net->n; i++)
        net->layers[i] = describe_layer(model, i);
    net->outputs = net->layers[net->n - 1].outputs;
    return net;
}

struct network_state *state_of(const network *net)
{
    if (!net || !net->state) give_up("the network is NULL or has been freed");
    return net->state;
}

static kiln_forward *prepare(const network *net)
{
    struct network_state *state = state_of(net);
    if (state->forward && state->batch == net->batch) return state->forward;
    kiln_error err;
    kiln_forward_free(state->forward);
    state->batch = net->batch;
    require(kiln_forward_create(state->model, state->device, net->batch, &state->forward, &err),
            &err);
    return state->forward;
}

network *load_network_custom(char *cfg, char *weights, int clear, int batch)
{
    network *net = load_network(cfg, weights, clear);
    if (batch > 0) net->batch = batch;
    prepare(net);
    return net;
}

void free_network_ptr(network *net)
{
    if (!net || !net->state) return;
    kiln_forward_free(net->state->forward);
    kiln_device_free(net->state->device);
    kiln_model_free(net->state->model);
    free_image(net->state->resized);
    free(net->state);
    free(net->layers);
    *net = (network){};
}

void free_network(network net)
{
    free_network_ptr(&net);
}

int network_width(network *net)
{
    return state_of(net)->model->info.width;
}

int network_height(network *net)
{
    return state_of(net)->model->info.height;
}

layer *get_network_layer(network *net, int i)
{
    if (i < 0 || i >= state_of(net)->model->info.layers) give_up("there is no layer %d", i);
    return &net->layers[i];
}

void set_batch_network(network *net, int b)
{
    state_of(net);
    net->batch = b;
}

float *network_predict_ptr(network *net, float *input)
{
    if (!input) give_up("the network's input is NULL");
    kiln_error err;
    require(kiln_forward_run(prepare(net), input, &net->output, &err), &err);
    return net->layers[net->n - 1].output = net->output;
}

float *network_predict(network net, float *input)
{
    return network_predict_ptr(&net, input);
}

static float *predict_fitted(network *net, image im, kiln_fit fit)
{
    image *resized = &state_of(net)->resized;
    net->batch = 1;
    if (im.w == net->w && im.h == net->h && im.c == net->c)
        return network_predict_ptr(net, im.data);
    if (!resized->data) *resized = make_image(net->w, net->h, net->c);
    resample(*resized, fit, im);
    return network_predict_ptr(net, resized->data);
}

float *network_predict_image(network *net, image im)
{
    return predict_fitted(net, im, KILN_STRETCH);
}

float *network_predict_image_letterbox(network *net, image im)
{
    return predict_fitted(net, im, KILN_LETTERBOX);
}

void init_cpu(void)
{
}

void reset_rnn(network *)
{
}

void fuse_conv_batchnorm(network)
{
}

void calculate_binary_weights(network)
{
}
