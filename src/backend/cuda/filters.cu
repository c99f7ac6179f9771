#include "backend/cuda/filters.cuh"
#include "backend/cuda/vector.cuh"

phases phases_of(const kiln_call *call, layout_rule *rule, const int *config, void *packed)
{
    phases p = {};
    p.count = kiln_convolutions_of(call, p.convolutions);
    for (int i = 0; i < p.count; i++) {
        p.layouts[i] = rule(&p.convolutions[i], call->in[0].dtype, config);
        p.packed[i] = packed_at((char *)packed + p.packed_bytes, p.layouts[i]);
        p.packed_bytes += p.packed[i].bytes;
    }
    return p;
}

typedef struct packing {
    kiln_convolution c;
    filter_layout layout;
    packed_filters to;
    divisor inner, taps, columns, count;
    uint32_t pieces;
    bool along_filters; /* neighbouring threads take neighbouring filters, as those are adjacent */
    uint32_t *overflow;
} packing;

/* A thread packs `Run` channels of one tap of one filter. */
template <class T, int Run> static __global__ void __launch_bounds__(THREADS) pack(JOB(packing))
{
    const kiln_convolution *c = &job.c;
    uint32_t outer = thread_number();
    const int inner = peel(&outer, job.inner), tap = peel(&outer, job.taps);
    const int filter = job.along_filters ? inner : outer,
              first = Run * (job.along_filters ? outer : inner);
    uint32_t tap_row = tap, group = filter;
    const int tap_column = peel(&tap_row, job.columns), k = peel(&group, job.count);
    const bool real = group < c->groups && tap_row < c->window.size[0];
    await_inputs();
    if (thread_number() >= job.pieces) return;
    if (tap == 0 && first == 0) job.to.bias[filter] = c->bias && real ? c->bias[filter] : 0;

    const int own = job.layout.bundled > 1 ? first - group % job.layout.bundled * c->depth : first;
    float v[Run], peak = 0;
    UNROLLED_FOR (int i = 0; i < Run; i++)
        v[i] = real && (unsigned)(own + i) < c->depth
                   ? kiln_filter_tap(c, group, k, own + i, tap_row, tap_column)
                   : 0;
    const int row = job.layout.interleaved ? (filter & ~31) | (filter >> 1 & 3) << 3 |
                                                 (filter >> 3 & 3) << 1 | (filter & 1)
                                           : filter;
    T *to = (T *)job.to.filters +
            (job.layout.taps_outermost
                 ? (size_t)tap * job.layout.rows + row
                 : ((size_t)row * job.layout.taps + tap) * job.layout.depth + first);
    if constexpr (Run == 1) {
        *to = (T)v[0];
        if (std::is_same_v<T, half>) peak = fabsf(v[0]);
    } else {
        UNROLLED_FOR (int i = 0; i < Run; i += 8)
            put(to + i, v + i, &peak);
    }
    report_overflow(peak, job.overflow);
}

kiln_status pack_phases(void *gpu, const kiln_launch *launch, layout_rule *rule, kiln_error *err)
{
    const phases p = phases_of(&launch->call, rule, launch->tactic.config, launch->packed);
    for (int i = 0; i < p.count; i++) {
        const kiln_convolution *c = &p.convolutions[i];
        const filter_layout layout = p.layouts[i];
        const int run = layout.depth % 16 ? 1 : 16, runs = layout.depth / run;
        const bool along_filters = c->filters.filter < c->filters.channel;
        const packing job = {*c,
                             layout,
                             p.packed[i],
                             divisor_of(along_filters ? layout.rows : runs),
                             divisor_of(layout.taps),
                             divisor_of(c->window.size[1]),
                             divisor_of(c->count),
                             (uint32_t)layout.rows * layout.taps * runs,
                             along_filters,
                             launch->overflow};
        KILN_TRY(
            start(gpu, launch,
                  run == 1 ? FOR_TYPE(layout.dtype, pack, 1) : FOR_TYPE(layout.dtype, pack, 16),
                  one_thread_each(job.pieces), job, err));
    }
    return KILN_OK;
}

typedef struct addition {
    const float *partials;
    float *out;
    int count;
    uint32_t size;
} addition;

/* Threads run along elements in x and share out the partials in y. */
template <int Run> static __global__ void __launch_bounds__(THREADS) add(JOB(addition))
{
    struct alignas(4 * Run) run {
        float v[Run];
    };
    __shared__ run sums[THREADS];
    const uint32_t first = Run * thread_number();
    run sum = {};
    await_inputs();
#pragma unroll 4
    for (int i = threadIdx.y; first < job.size && i < job.count; i += blockDim.y) {
        const run part = *(const run *)(job.partials + (size_t)i * job.size + first);
        UNROLLED_FOR (int k = 0; k < Run; k++)
            sum.v[k] += part.v[k];
    }
    sums[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y || first >= job.size) return;
    for (int i = 1; i < blockDim.y; i++)
        UNROLLED_FOR (int k = 0; k < Run; k++)
            sum.v[k] += sums[i * blockDim.x + threadIdx.x].v[k];
    *(run *)(job.out + first) = sum;
}

kiln_status add_partials(void *gpu, const kiln_launch *launch, const float *partials, int count,
                         kiln_error *err)
{
    const addition job = {partials, (float *)launch->call.out[0].data, count,
                          (uint32_t)kiln_count(launch->call.out)};
    const int run = job.size % 4 || (uintptr_t)job.out % 16 ? 1 : 4;
    const int down = count >= 128  ? 32
                     : count >= 32 ? 8
                     : count >= 8  ? 2
                                   : 1,
              across = THREADS / down;
    return start(gpu, launch, run == 4 ? add<4> : add<1>,
                 {dim3(KILN_CEIL_DIV(job.size / run, across)), dim3(across, down)}, job, err);
}
