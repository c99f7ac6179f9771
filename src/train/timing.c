/* Times training steps on data that it makes. */
#include "plan/stopwatch.h"
#include "train/stepper.h"

#include <kiln/train.h>
#include <limits.h>
#include <stdlib.h>

/* Enough photographs of a usual size that they do not stay in any cache. */
enum { IMAGES = 128, WIDTH = 640, HEIGHT = 480, BOXES = 14 };

typedef struct made_data {
    uint8_t pixels[WIDTH * HEIGHT * 3];
    kiln_label labels[IMAGES][BOXES];
    kiln_sample samples[IMAGES];
} made_data;

static void make_data(made_data *data, int classes)
{
    kiln_random random = kiln_random_stream(1, KILN_FOR_SYNTHETIC_DATA, 0, 0);
    for (size_t i = 0; i < sizeof data->pixels; i++)
        data->pixels[i] = (uint8_t)kiln_random_bits(&random);
    for (int i = 0; i < IMAGES; i++) {
        data->samples[i] = (kiln_sample){"", WIDTH, HEIGHT, data->labels[i], BOXES};
        for (kiln_label *label = data->labels[i]; label < data->labels[i] + BOXES; label++) {
            label->x = kiln_random_uniform(&random, 0.15f, 0.85f);
            label->y = kiln_random_uniform(&random, 0.15f, 0.85f);
            label->width = kiln_random_uniform(&random, 0.03f, 0.3f);
            label->height = kiln_random_uniform(&random, 0.03f, 0.3f);
            label->class_id = (int32_t)kiln_random_below(&random, classes);
        }
    }
}

typedef struct run {
    kiln_stepper *stepper;
    int step;
} run;

static kiln_status next_step(void *argument, kiln_error *err)
{
    run *r = argument;
    return kiln_stepper_queue(r->stepper, ++r->step, err);
}

kiln_status kiln_time_training(kiln_model *model, kiln_device *device,
                               const kiln_run_options *options, unsigned extras, kiln_timing *out,
                               kiln_error *err)
{
    *out = (kiln_timing){};
    const kiln_run_options chosen = options ? *options : (kiln_run_options){};
    made_data *data = malloc(sizeof *data);
    if (!data) return kiln_out_of_memory(err);
    make_data(data, model->info.classes);

    /* One size, one pass if a batch is named, and a rate too low to diverge on noise. */
    const kiln_recipe recipe = model->recipe;
    model->recipe.random = 1;
    model->recipe.schedule = (kiln_schedule){.max_batches = INT_MAX, .learning_rate = 1e-6};
    if (chosen.batch > 0) model->recipe.batch = chosen.batch, model->recipe.subdivisions = 1;
    const kiln_image image = {WIDTH, HEIGHT, data->pixels};
    const kiln_stepper_options stepping = {
        {data->samples, IMAGES, &image}, chosen.precision, chosen.tuning};
    run r = {};
    kiln_status status = kiln_stepper_create(model, device, &stepping, &r.stepper, err);
    if (!status) status = next_step(&r, err);
    if (!status)
        status =
            kiln_time_work(device, next_step, &r, device->backend->is_host ? 2000 : 400, out, err);
    if (!status) status = kiln_stepper_report(r.stepper, extras, out, err);
    kiln_stepper_free(r.stepper);
    model->recipe = recipe;
    free(data);
    return status;
}
