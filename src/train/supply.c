#include "train/supply.h"

#include "base/cores.h"
#include "data/reader.h"
#include "vision/frames.h"

#include <stdlib.h>

struct kiln_supply {
    kiln_device *device;
    kiln_supply_options options;
    bool streams;
    int most_layers;
    kiln_portion drawn; /* of each step's samples */
    kiln_reader *reader;
    kiln_ragged frames, labels;
    kiln_event sent;
};

/* The index of the image in a layer of a sample, drawn with replacement; -1 if there is no such
 * layer. */
static int32_t pick(const kiln_supply *s, int step, int sample, int layer)
{
    const kiln_supply_options *o = &s->options;
    kiln_random scene = kiln_random_stream(o->seed, KILN_FOR_AUGMENTATION, step, sample);
    if (layer >= kiln_draw_layer_count(&scene, &o->augmentation)) return -1;
    kiln_random picks =
        kiln_random_stream(o->seed, KILN_FOR_PICKS, step, sample * KILN_SCENE_LAYERS + layer);
    return (int32_t)kiln_random_below(&picks, (uint32_t)o->count);
}

static const char *path_in_order(void *context, size_t index)
{
    return ((const kiln_supply *)context)->options.samples[index].path;
}

static const char *path_as_drawn(void *context, size_t index)
{
    const kiln_supply *s = context;
    const size_t sample = index / s->most_layers, batch = s->drawn.count;
    const int32_t picked =
        pick(s, s->options.first_step + (int)(sample / batch),
             s->drawn.first + (int)(sample % batch), (int)(index % s->most_layers));
    return picked < 0 ? nullptr : s->options.samples[picked].path;
}

typedef struct load {
    size_t frame_bytes, label_bytes;
} load;

static void add_to_load(load *sum, const kiln_sample *sample)
{
    sum->frame_bytes += kiln_frame_bytes(sample->width, sample->height);
    sum->label_bytes += sample->label_count * sizeof(kiln_label);
}

static kiln_status make_room(kiln_supply *s, int64_t items, load sum, kiln_error *err)
{
    KILN_TRY(kiln_event_await(&s->sent, err));
    KILN_TRY(kiln_ragged_reset(&s->frames, s->device, items, sum.frame_bytes, err));
    return kiln_ragged_reset(&s->labels, s->device, items, sum.label_bytes, err);
}

/* Appends the reader's next image, which is `sample`'s, or is empty if that is NULL. */
static kiln_status take_next(kiln_supply *s, const kiln_sample *sample, kiln_error *err)
{
    kiln_image read = {};
    if (s->reader) KILN_TRY(kiln_reader_next(s->reader, &read, err));
    const kiln_image *image = s->reader ? &read : s->options.stand_in;
    kiln_status status = KILN_OK;
    if (sample && (image->width != sample->width || image->height != sample->height)) {
        status = kiln_fail(err, KILN_BAD_FILE, "%s has changed since training began", sample->path);
    } else if (sample) {
        const size_t bytes = sample->label_count * sizeof(kiln_label);
        void *labels = kiln_ragged_append(&s->labels, bytes);
        if (bytes) memcpy(labels, sample->labels, bytes);
        kiln_frames_append(&s->frames, image);
    }
    kiln_image_free(&read);
    return status;
}

static kiln_status send(kiln_supply *s, kiln_error *err)
{
    KILN_TRY(kiln_ragged_send(&s->frames, err));
    KILN_TRY(kiln_ragged_send(&s->labels, err));
    return kiln_event_mark(&s->sent, s->device, 0, err);
}

static kiln_status start(kiln_supply *s, kiln_error *err)
{
    const kiln_supply_options *o = &s->options;
    const int threads = s->device->threads;
    load sum = {};
    for (size_t i = 0; i < o->count; i++)
        add_to_load(&sum, &o->samples[i]);
    const uint64_t host = kiln_usable_memory() / o->crowd.machine;
    const uint64_t device = kiln_device_describe(s->device).free_bytes / o->crowd.device;
    s->streams = !o->stand_in && (o->stream || sum.frame_bytes > KILN_MIN(host, device) / 4);
    s->most_layers = kiln_most_layers(&o->augmentation);
    if (s->streams) return KILN_OK;
    KILN_TRY(make_room(s, (int64_t)o->count, sum, err));
    if (!o->stand_in)
        KILN_TRY(
            kiln_reader_start(path_in_order, s, o->count, threads, 4 * threads, &s->reader, err));
    for (size_t i = 0; i < o->count; i++) {
        KILN_TRY(kiln_device_may_go_on(s->device, err));
        KILN_TRY(take_next(s, &o->samples[i], err));
    }
    return send(s, err);
}

kiln_status kiln_supply_create(kiln_device *device, const kiln_supply_options *options,
                               kiln_supply **out, kiln_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out) return kiln_out_of_memory(err);
    **out = (kiln_supply){device, *options};
    const kiln_status status = start(*out, err);
    if (status) {
        kiln_supply_free(*out);
        *out = nullptr;
    }
    return status;
}

void kiln_supply_free(kiln_supply *s)
{
    if (!s) return;
    kiln_reader_free(s->reader);
    kiln_ragged_release(&s->frames);
    kiln_ragged_release(&s->labels);
    kiln_event_release(&s->sent);
    free(s);
}

kiln_status kiln_supply_begin(kiln_supply *s, kiln_portion samples, kiln_error *err)
{
    s->drawn = samples;
    if (!s->streams) return KILN_OK;
    const int threads = s->device->threads,
              steps = s->options.last_step - s->options.first_step + 1;
    const size_t step = (size_t)samples.count * s->most_layers;
    return kiln_reader_start(path_as_drawn, s, step * steps, threads, (int)(2 * step) + threads,
                             &s->reader, err);
}

kiln_status kiln_supply_draw(kiln_supply *s, int step, int first, int count, int32_t *picks,
                             kiln_error *err)
{
    load sum = {};
    for (int i = 0; i < count * KILN_SCENE_LAYERS; i++) {
        picks[i] = pick(s, step, first + i / KILN_SCENE_LAYERS, i % KILN_SCENE_LAYERS);
        if (picks[i] >= 0) add_to_load(&sum, &s->options.samples[picks[i]]);
    }
    if (!s->streams) return KILN_OK;

    KILN_TRY(make_room(s, (int64_t)count * s->most_layers, sum, err));
    for (int i = 0; i < count * KILN_SCENE_LAYERS; i++) {
        if (i % KILN_SCENE_LAYERS >= s->most_layers) continue;
        KILN_TRY(take_next(s, picks[i] < 0 ? nullptr : &s->options.samples[picks[i]], err));
        picks[i] = (int32_t)s->frames.count - 1;
    }
    return send(s, err);
}

bool kiln_supply_streams(const kiln_supply *supply)
{
    return supply->streams;
}

size_t kiln_supply_bytes(const kiln_supply *s, int count)
{
    size_t largest = 0;
    for (size_t i = 0; s->streams && i < s->options.count; i++)
        largest = KILN_MAX(
            largest, kiln_frame_bytes(s->options.samples[i].width, s->options.samples[i].height));
    return largest * s->most_layers * count;
}

const kiln_ragged *kiln_supply_frames(const kiln_supply *supply)
{
    return &supply->frames;
}

const kiln_ragged *kiln_supply_labels(const kiln_supply *supply)
{
    return &supply->labels;
}
