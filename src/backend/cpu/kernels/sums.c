/* Sums over the pixels of each channel: moments, batch normalisation's two sums, and reductions.
 * Each has two sums, of u and of u (x - centre). The pieces depend on the shape alone and are added
 * in double precision, so the result does not depend on the number of threads. */
#include "backend/cpu/kernels/vector.h"

#include "graph/ops/norm.h"

enum { MOST_PIECES = 64, LEAST_PIXELS = 64, RUN = 16 };

typedef struct job {
    const kiln_call *call;
    int64_t results, pixels,
        pieces; /* the last two for each result; a reduction may keep the images apart */
    int width;
    float *centre, *scale, *shift, *partial;
} job;

static job job_of(const kiln_call *call)
{
    job j = {call, call->op == KILN_OP_REDUCE ? call->out[0].shape.dims[0] : 1};
    j.pixels = kiln_pixels(call->in) / j.results;
    j.pieces =
        KILN_MIN(KILN_CEIL_DIV(j.pixels, LEAST_PIXELS), KILN_CEIL_DIV(MOST_PIECES, j.results));
    j.width = padded(call->in[0].shape.dims[1]);
    return j;
}

HOT void sum_piece(kiln_activation f, const job *j, int64_t first, int64_t end, float *out)
{
    const kiln_view x = j->call->in[0], dy = j->call->in[KILN_NORM_DY];
    const bool backward = j->call->op == KILN_OP_NORM_SUMS;
    for (; first < end; first += RUN)
        for (int k = 0; k < j->width; k += LANES) {
            const vec centre = load(j->centre + k), scale = load(j->scale + k),
                      shift = load(j->shift + k);
            vec plain = {}, weighted = {};
            for (int64_t pixel = first; pixel < KILN_MIN(first + RUN, end); pixel++) {
                const vec value = load(pixel_of(&x, pixel) + k);
                const vec u =
                    backward ? load(pixel_of(&dy, pixel) + k) * slope_of(f, scale * value + shift)
                             : value - centre;
                plain += u;
                weighted += u * (value - centre);
            }
            store(out + k, load(out + k) + plain);
            store(out + j->width + k, load(out + j->width + k) + weighted);
        }
}

static void run_task(const void *argument, int64_t index, int)
{
    const job *j = argument;
    const int64_t base = index / j->pieces * j->pixels, piece = index % j->pieces;
    float *out = j->partial + 2 * index * j->width;
    memset(out, 0, 2 * sizeof(float) * j->width);
    const kiln_activation f = j->call->op == KILN_OP_NORM_SUMS ? j->call->attr.norm.activation
                                                               : (kiln_activation){KILN_LINEAR};
    WITH_ACTIVATION(f, sum_piece, j, base + j->pixels * piece / j->pieces,
                    base + j->pixels * (piece + 1) / j->pieces, out)
}

static void conclude(const job *j, int64_t result, int k)
{
    const kiln_call *call = j->call;
    const float *partial = j->partial + 2 * result * j->pieces * j->width + k;
    double plain = 0, weighted = 0;
    for (int64_t piece = 0; piece < j->pieces; piece++) {
        plain += partial[2 * piece * j->width];
        weighted += partial[(2 * piece + 1) * j->width];
    }
    const double centre = j->centre[k], count = (double)j->pixels;
    if (call->op == KILN_OP_MOMENTS) {
        kiln_store_moments(call->out, k, plain + count * centre,
                           weighted + centre * (2 * plain + count * centre), j->pixels);
    } else if (call->op == KILN_OP_NORM_SUMS) {
        kiln_store(&call->out[0], k, weighted * kiln_norm_channel_of(call, k).inverse_deviation);
        kiln_store(&call->out[1], k, plain);
    } else {
        pixel_of(call->out, result)[k] =
            (float)(call->attr.reduce.kind == KILN_MEAN ? plain / count : plain);
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (!all_f32(call) || call->in[0].shape.rank != 4) return;
    if (call->op == KILN_OP_REDUCE &&
        (call->attr.reduce.kind == KILN_MAXIMUM || (call->attr.reduce.axes | 1) != 0xd))
        return;
    const job j = job_of(call);
    kiln_offer(offers, (kiln_tactic){.scratch_bytes =
                                         (3 + 2 * j.results * j.pieces) * j.width * sizeof(float)});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    const kiln_call *call = &launch->call;
    const int channels = (int)call->in[0].shape.dims[1];
    job j = job_of(call);
    j.centre = memset(launch->scratch, 0, 3 * sizeof(float) * j.width);
    j.scale = j.centre + j.width;
    j.shift = j.scale + j.width;
    j.partial = j.shift + j.width;
    /* Any value of the channel is near enough to its mean to keep the squares from cancelling. */
    if (call->op == KILN_OP_MOMENTS) memcpy(j.centre, call->in[0].data, channels * sizeof(float));
    for (int k = 0; call->op == KILN_OP_NORM_SUMS && k < channels; k++) {
        const kiln_norm_channel n = kiln_norm_channel_of(call, k);
        j.centre[k] = n.mean;
        j.scale[k] = n.scale;
        j.shift[k] = n.shift;
    }
    kiln_cpu_parallel(cpu, run_task, &j, j.results * j.pieces);
    for (int64_t result = 0; result < j.results; result++)
        for (int k = 0; k < channels; k++)
            conclude(&j, result, k);
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_sums) = {
    "vector", KILN_OP_BIT(MOMENTS) | KILN_OP_BIT(NORM_SUMS) | KILN_OP_BIT(REDUCE), offer, nullptr,
    run};
