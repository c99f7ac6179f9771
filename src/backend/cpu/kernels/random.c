/* Random fills of dense tensors, with many of Philox's blocks side by side. */
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/sweep.h"

#include "graph/ops/random.h"

enum { BLOCKS = 128, WORDS = 4, RUN = BLOCKS * WORDS };

/* The same as kiln_fill_value(), in single precision. */
static void make_gaussian(const kiln_random_attr *attr, const uint32_t *words, float *values)
{
    const float mean = (float)attr->a, deviation = (float)attr->b;
#pragma omp simd
    for (int i = 0; i < RUN; i += 2) {
        const float radius =
            deviation * sqrtf(-2 * log_of_positive(1 - kiln_fraction_of(words[i])));
        const float turns = kiln_fraction_of(words[i + 1]);
        values[i] = mean + radius * sine_of_turns(fabsf(turns - 0.5f) - 0.25f);
        values[i + 1] = mean + radius * sine_of_turns(turns);
    }
}

static void run_task(const void *job, int64_t index, int)
{
    const kiln_call *call = job;
    const kiln_random_attr attr = call->attr.random;
    const int64_t end = KILN_MIN((index + 1) * TASK_ELEMENTS, kiln_count(call->out));
    for (int64_t first = index * TASK_ELEMENTS; first < end; first += RUN) {
        uint32_t words[RUN];
        float values[RUN];
        const uint32_t first_block = (uint32_t)(first / WORDS);
        for (int block = 0; block < BLOCKS; block++) {
            const philox4x32_ctr_t drawn = kiln_fill_block(attr.seed, first_block + block);
            UNROLLED_FOR (int i = 0; i < WORDS; i++)
                words[block * WORDS + i] = drawn.v[i];
        }
        if (attr.distribution == KILN_GAUSSIAN)
            make_gaussian(&attr, words, values);
        else
            for (int i = 0; i < RUN; i++)
                values[i] = (float)kiln_fill_value(&attr, words, i);
        memcpy((float *)call->out[0].data + first, values,
               KILN_MIN(RUN, end - first) * sizeof(float));
    }
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (all_f32(call) && kiln_view_is_dense(call->out)) kiln_offer(offers, (kiln_tactic){});
}

static kiln_status run(void *cpu, const kiln_launch *launch, kiln_error *)
{
    kiln_cpu_parallel(cpu, run_task, &launch->call,
                      KILN_CEIL_DIV(kiln_count(launch->call.out), TASK_ELEMENTS));
    return KILN_OK;
}

const kiln_kernel VARIANT(kiln_philox) = {"philox", KILN_OP_BIT(RANDOM), offer, nullptr, run};
