/* Random fills of dense tensors, a thread for each of Philox's blocks. */
#include "backend/cuda/strided.cuh"

extern "C" {
#include "graph/ops/random.h"
}

enum { WORDS = 4 };

typedef struct filling {
    tensor y;
    uint32_t count;
    kiln_random_attr attr;
    uint32_t *overflow;
} filling;

/* The Gaussian is kiln_fill_value()'s, in single precision. */
static __global__ void __launch_bounds__(THREADS) draw(JOB(filling))
{
    const philox4x32_ctr_t words = kiln_fill_block(job.attr.seed, thread_number());
    float v[WORDS];
    if (job.attr.distribution == KILN_GAUSSIAN) {
        UNROLLED_FOR (int i = 0; i < WORDS; i += 2) {
            const float radius =
                (float)job.attr.b * sqrtf(-2 * logf(1 - kiln_fraction_of(words.v[i])));
            sincospif(2 * kiln_fraction_of(words.v[i + 1]), &v[i + 1], &v[i]);
            v[i] = (float)job.attr.a + radius * v[i];
            v[i + 1] = (float)job.attr.a + radius * v[i + 1];
        }
    } else {
        UNROLLED_FOR (int i = 0; i < WORDS; i++)
            v[i] = (float)kiln_fill_value(&job.attr, words.v, i);
    }
    await_inputs();
    const uint32_t first = WORDS * thread_number();
    if (first + WORDS <= job.count) return store_floats<WORDS>(job.y, first, v, job.overflow);
    UNROLLED_FOR (int i = 0; i < WORDS; i++)
        if (first + i < job.count) store_floats<1>(job.y, first + i, &v[i], job.overflow);
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    const kiln_view *y = call->out;
    if (holds_floats(y) && kiln_view_is_dense(y) && (uintptr_t)y->data % sizeof(float4) == 0)
        kiln_offer(offers, STRIDED_TACTIC);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_view *y = launch->call.out;
    const filling job = {
        {y->data, y->dtype}, (uint32_t)kiln_count(y), launch->call.attr.random, launch->overflow};
    return start(gpu, launch, draw, one_thread_each(KILN_CEIL_DIV(job.count, WORDS)), job, err);
}

const kiln_kernel kiln_gpu_random = {"philox", KILN_OP_BIT(RANDOM), offer, NULL, run};
