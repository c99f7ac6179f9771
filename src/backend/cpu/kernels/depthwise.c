/* Convolution with one filter for each channel. A task is a block of pixels. */
#include "backend/cpu/kernels/multiply.h"

enum { BLOCK = 64, TOGETHER = 8, MOST_TAPS = 49 };

typedef struct job {
    kiln_convolution c;
    float *bias, *zeros, *filters; /* the last are tap by tap */
    int width;
} job;

static size_t packed_floats(const kiln_convolution *c)
{
    return kiln_bias_floats(c) + (size_t)padded(c->groups) * (kiln_taps(&c->window) + 1);
}

/* `vectors` of channels for a few pixels, so that each pointer and filter loaded serves several. */
HOT void convolve(const job *j, const float *const *rows, int count, int first, const int vectors,
                  float *out)
{
    const int taps = kiln_taps(&j->c.window), height = REGISTERS == 32 ? TOGETHER : TOGETHER / 2;
    for (int start = 0; start < count; start += height) {
        const int i = KILN_MIN(start, count - height); /* the last ones overlap */
        vec sums[TOGETHER][2] = {{{0}}};
        for (int tap = 0; tap < taps; tap++)
            UNROLLED_FOR (int m = 0; m < height; m++) {
                const float *x = rows[tap * count + i + m] + first;
                UNROLLED_FOR (int v = 0; v < vectors * LANES; v += LANES)
                    sums[m][v / LANES] +=
                        load(x + v) * load(j->filters + (size_t)tap * j->width + first + v);
            }
        UNROLLED_FOR (int m = 0; m < height; m++)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                store(out + (ptrdiff_t)((i + m) * vectors + v) * LANES, sums[m][v]);
    }
}

static void run_task(const void *argument, int64_t index, int worker)
{
    (void)worker;
    const job *j = argument;
    const int pixels = kiln_output_pixels(&j->c), blocks = KILN_CEIL_DIV(pixels, BLOCK);
    const int first = (int)(pixels * index / blocks),
              count = (int)(pixels * (index + 1) / blocks) - first;
    const float *rows[MOST_TAPS * BLOCK], *residual[BLOCK];
    float *y[BLOCK];
    _Alignas(64) float sums[BLOCK * 2 * LANES];
    const kiln_targets targets = {y, residual, count};
    kiln_gather(&j->c, first, count, j->zeros, rows, &targets);
    for (int k = 0; k < j->c.groups; k += 2 * LANES) {
        const int channels = KILN_MIN(2 * LANES, j->c.groups - k);
        if (channels > LANES)
            convolve(j, rows, count, k, 2, sums);
        else
            convolve(j, rows, count, k, 1, sums);
        kiln_finish(&j->c, sums, &targets, j->bias, k, channels);
    }
}

static void offer(void *cpu, const kiln_call *call, kiln_offers *offers)
{
    (void)cpu;
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(call, phases);
    if (!count || !all_f32(call) || kiln_present(&call->out[1])) return;
    kiln_tactic tactic = {0};
    for (int i = 0; i < count; i++) {
        const kiln_convolution *c = &phases[i];
        if (c->depth != 1 || c->count != 1 || kiln_taps(&c->window) > MOST_TAPS ||
            kiln_output_pixels(c) < TOGETHER)
            return;
        tactic.packed_bytes += packed_floats(c) * sizeof(float);
    }
    kiln_offer(offers, tactic);
}

static int jobs_of(const kiln_launch *launch, job *jobs)
{
    kiln_convolution phases[KILN_MAX_PHASES];
    const int count = kiln_convolutions_of(&launch->call, phases);
    float *packed = launch->packed;
    for (int i = 0; i < count; packed += packed_floats(&phases[i++])) {
        float *zeros = packed + kiln_bias_floats(&phases[i]);
        const int width = padded(phases[i].groups);
        jobs[i] = (job){phases[i], packed, zeros, zeros + width, width};
    }
    return count;
}

static kiln_status pack(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)cpu, (void)err;
    job jobs[KILN_MAX_PHASES];
    for (int i = 0, count = jobs_of(launch, jobs); i < count; i++) {
        const kiln_convolution *c = &jobs[i].c;
        kiln_pack_bias(c, jobs[i].bias);
        for (int tap = 0, columns = c->window.size[1]; tap < kiln_taps(&c->window); tap++)
            for (int k = 0; k < c->groups; k++)
                jobs[i].filters[(size_t)tap * jobs[i].width + k] =
                    kiln_filter_tap(c, k, 0, 0, tap / columns, tap % columns);
    }
    return KILN_OK;
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *err)
{
    (void)err;
    job jobs[KILN_MAX_PHASES];
    for (int i = 0, count = jobs_of(launch, jobs); i < count; i++)
        kiln_cpu_parallel(cpu, run_task, &jobs[i],
                          KILN_CEIL_DIV(kiln_output_pixels(&jobs[i].c), BLOCK));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_depthwise) = {"depthwise", KILN_CONVOLUTIONS, offer, pack, run};
