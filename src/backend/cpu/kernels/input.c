/* Makes the network's input from images, a row at a time. Reading the image is a gather, but
 * changing its colours is arithmetic, which vectorises once the row is held as three planes. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/image.h"

enum { RUN = 128, SPAN = 1024, PIXELS_PER_MICROSECOND = 400 };

/* Filters `count` source columns from `first` on, downwards. Returns the sum of the weights. */
static float filter_down(const kiln_frame *frame, kiln_footprint down, int first, int count,
                         float *restrict columns)
{
    float weights = 0;
    memset(columns, 0, sizeof(kiln_rgb) * count);
    for (int tap = 0; tap < down.count; tap++) {
        const uint8_t *restrict bytes = kiln_frame_pixel(frame, first, down.first + tap);
        const float weight = kiln_tap_weight(down, tap);
#pragma omp simd
        for (int i = 0; i < 3 * count; i++)
            columns[i] += weight * (float)bytes[i];
        weights += weight;
    }
    return weights;
}

static kiln_rgb filter_across(kiln_footprint across, const float *columns, float column_weights)
{
    kiln_rgb sum = {};
    float weights = 0;
    for (int tap = 0; tap < across.count; tap++, columns += 3) {
        const float weight = kiln_tap_weight(across, tap);
        sum = kiln_add_weighted(sum, weight, columns[0], columns[1], columns[2]);
        weights += weight;
    }
    return kiln_mean_colour(sum, weights * column_weights);
}

/* The filter is separable, so neighbouring pixels share a span of filtered columns. */
static void filter_row(const kiln_image_attr *attr, const kiln_frame *frame, int y, float *out,
                       int64_t pitch)
{
    const kiln_resampling kind = attr->preprocessing.resampling;
    const kiln_placement place = kiln_place_frame(attr, frame);
    const kiln_footprint down = kiln_footprint_at(kind, frame->height, place.height, y - place.top);
    const kiln_footprint last =
        kiln_footprint_at(kind, frame->width, place.width, attr->width - 1 - place.left);
    float columns[3 * SPAN], weights = 0;
    int first = 0, end = 0;
    for (int x = 0; x < attr->width; x++) {
        const kiln_footprint across =
            kiln_footprint_at(kind, frame->width, place.width, x - place.left);
        kiln_rgb colour;
        if (kind == KILN_CORNER_BILINEAR || across.count > SPAN || kiln_on_border(place, x, y)) {
            colour = kiln_filtered_pixel(frame, kind, place, x, y);
        } else {
            if (across.first + across.count > end) {
                first = across.first;
                end = KILN_MIN(first + SPAN, last.first + last.count);
                weights = filter_down(frame, down, first, end - first, columns);
            }
            colour =
                filter_across(across, columns + 3 * (ptrdiff_t)(across.first - first), weights);
        }
        *(kiln_rgb *)(out + x * pitch) = kiln_normalised_colour(&attr->preprocessing, colour);
    }
}

typedef float quad __attribute__((vector_size(16)));
typedef int32_t whole_quad __attribute__((vector_size(16)));

/* A pixel's three colours, and whatever byte follows them. */
HOT quad colours_at(const uint8_t *pixel)
{
#ifdef __AVX2__
    return _mm_cvtepi32_ps(_mm_cvtepu8_epi32(_mm_loadu_si32(pixel)));
#else
    return __builtin_convertvector((whole_quad){pixel[0], pixel[1], pixel[2], pixel[3]}, quad);
#endif
}

/* kiln_resampled_pixel() from column `x` on, for as long as the pixel has a neighbour on the right
 * both in the source and in the result. Returns the first column that is left. */
static int interpolate_run(const kiln_frame *frame, kiln_placement place, int x, int y, int width,
                           float *out)
{
    const float step = kiln_source_step((float)frame->width, place.width);
    const float row = KILN_MAX(
        (float)(y - place.top) * kiln_source_step((float)frame->height, place.height), 0.f);
    const int top = KILN_MIN((int)row, frame->height - 1), last = frame->width - 1;
    const uint8_t *above = kiln_frame_pixel(frame, 0, top),
                  *below = kiln_frame_pixel(frame, 0, KILN_MIN(top + 1, frame->height - 1));
    const float fy = row - (float)top;
    for (const int end = KILN_MIN(width - 1, place.left + place.width); x < end; x++) {
        const float column = (float)(x - place.left) * step;
        const int left = (int)column;
        if (left >= last) break;
        const ptrdiff_t at = 3 * (ptrdiff_t)left;
        const float fx = column - (float)left;
        const quad a = colours_at(above + at), b = colours_at(below + at);
        const quad upper = a + fx * (colours_at(above + at + 3) - a),
                   lower = b + fx * (colours_at(below + at + 3) - b);
        const quad colour = (upper + fy * (lower - upper)) * (1.f / 255);
        memcpy(out + 3 * (ptrdiff_t)x, &colour, sizeof colour);
    }
    return x;
}

static void resample_row(const kiln_call *call, int image, int y, float *out, int64_t pitch)
{
    const kiln_image_attr *attr = &call->attr.image;
    const kiln_frame *frame = kiln_frame_of(call, image);
    if (!kiln_is_plain(&attr->preprocessing)) {
        filter_row(attr, frame, y, out, pitch);
        return;
    }
    const kiln_placement place = kiln_place_frame(attr, frame);
    for (int x = 0, width = attr->width; x < width; x++) {
        /* The run's stores spill into the next pixel, which must therefore be this map's own. */
        if (x == KILN_MAX(place.left, 0) && pitch == 3 && !kiln_on_border(place, x, y))
            x = interpolate_run(frame, place, x, y, width, out);
        *(kiln_rgb *)(out + x * pitch) = kiln_resampled_pixel(frame, place, x, y);
    }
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

static void run_task(const void *job, int64_t index, int)
{
    const kiln_launch *launch = job;
    const kiln_call *call = &launch->call;
    const int image = launch->first_image + (int)(index / call->out[0].shape.dims[2]),
              y = launch->first_row + (int)(index % call->out[0].shape.dims[2]);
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

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->attr.image.channels == 3 && call->out[0].dtype == KILN_F32)
        kiln_offer(offers,
                   (kiln_tactic){.cost = (float)kiln_pixels(call->out) / PIXELS_PER_MICROSECOND});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const int64_t *dims = launch->call.out[0].shape.dims;
    kiln_cpu_parallel(cpu, run_task, launch, dims[0] * dims[2]);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_input) = {"rows", KILN_OP_BIT(RESAMPLE) | KILN_OP_BIT(AUGMENT_PAINT),
                                         offer, nullptr, run};
