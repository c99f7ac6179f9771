/* Makes the network's input from images, a row at a time. Reading the image is a gather, but
 * changing its colours is arithmetic, which vectorises once the row is held as three planes. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/image.h"

enum { RUN = 128 };

static void resample_row(const kiln_call *call, int image, int y, float *out, int64_t pitch)
{
    const kiln_image_attr *attr = &call->attr.image;
    const kiln_frame *frame = kiln_frame_of(call, image);
    const kiln_placement place =
        kiln_place_image(attr->fit, frame->width, frame->height, attr->width, attr->height);
    for (int x = 0, width = attr->width; x < width; x++)
        *(kiln_rgb *)(out + x * pitch) = kiln_resampled_pixel(frame, place, x, y);
}

/* Paints pixels `first` up to `end`, blending with what is there by `kept`. */
static void paint_run(const uint8_t *frames, const kiln_layer layer, int y, int first, int end,
                      float kept, float *out, int64_t pitch)
{
    for (; first < end; first += RUN) {
        const int count = KILN_MIN(RUN, end - first);
        float r[RUN], g[RUN], b[RUN];
        for (int i = 0; i < count; i++) {
            const kiln_rgb colour = kiln_layer_colour(frames, &layer, first + i, y);
            r[i] = colour.r, g[i] = colour.g, b[i] = colour.b;
        }
        for (int i = 0; i < count; i++) {
            const kiln_rgb colour = kiln_distort_colour(&layer, (kiln_rgb){r[i], g[i], b[i]});
            r[i] = colour.r, g[i] = colour.g, b[i] = colour.b;
        }
        for (int i = 0; i < count; i++) {
            kiln_rgb *to = (kiln_rgb *)(out + (first + i) * pitch);
            *to = kept > 0 ? (kiln_rgb){r[i] + kept * (to->r - r[i]), g[i] + kept * (to->g - g[i]),
                                        b[i] + kept * (to->b - b[i])}
                           : (kiln_rgb){r[i], g[i], b[i]};
        }
    }
}

static void run_task(const void *job, int64_t index, int worker)
{
    (void)worker;
    const kiln_call *call = job;
    const int image = (int)(index / call->attr.image.height),
              y = (int)(index % call->attr.image.height);
    const int width = call->attr.image.width;
    const int64_t pitch = call->out[0].strides[3];
    float *out = pixel_of(call->out, index * width);
    if (call->op == KILN_OP_RESAMPLE) {
        resample_row(call, image, y, out, pitch);
        return;
    }
    const uint8_t *frames = call->in[0].data;
    const kiln_scene *scene = (const kiln_scene *)call->in[1].data + image;
    const bool mosaic = scene->layer_count == 4;
    const kiln_layer *layer = scene->layers + (mosaic && y >= scene->cut[1] ? 2 : 0);
    paint_run(frames, layer[0], y, 0, mosaic ? scene->cut[0] : width, 0, out, pitch);
    if (scene->patch[0]) {
        if (kiln_in_patch(scene, 1, y))
            paint_run(frames, layer[1], y, scene->cut[0], scene->cut[0] + scene->patch[0], 0, out,
                      pitch);
    } else if (scene->layer_count > 1) {
        paint_run(frames, layer[1], y, mosaic ? scene->cut[0] : 0, width, mosaic ? 0 : 0.5f, out,
                  pitch);
    }
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    (void)cpu;
    if (call->attr.image.channels == 3 && call->out[0].dtype == KILN_F32)
        kiln_offer(offers, (kiln_tactic){0});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)err;
    kiln_cpu_parallel(cpu, run_task, &launch->call,
                      (int64_t)launch->call.attr.image.batch * launch->call.attr.image.height);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_input) = {"rows", KILN_OP_BIT(RESAMPLE) | KILN_OP_BIT(AUGMENT_PAINT),
                                         offer, NULL, run};
