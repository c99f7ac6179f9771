/* The general case of every convolution, through cuDNN, or cuBLAS for a 1x1 window. Operands that
 * are not dense are copied first, and a last pass applies the epilogue. */
#include "backend/cuda/filters.cuh"
#include "backend/cuda/vector.cuh"

extern "C" {
#include "backend/cuda/libraries.h"
}

/* From one map to another, which may be larger (zeros) or smaller, through the epilogue of `c`. */
typedef struct transfer {
    kiln_convolution c;
    kiln_map from;
    kiln_view result, residual; /* for their types */
    int top, left, channels;    /* of `from`, and where in it the result starts */
    divisor depth, width, height;
    uint32_t count;
    uint32_t *overflow;

} transfer;

template <class T> static __global__ void __launch_bounds__(THREADS) move(JOB(transfer))
{
    const kiln_convolution &c = job.c;
    uint32_t n = thread_number();
    const int k = peel(&n, job.depth), x = peel(&n, job.width), y = peel(&n, job.height);
    await_inputs();
    if (thread_number() >= job.count) return;
    const bool real = k < job.channels && inside(job.from, y + job.top, x + job.left);
    float value = real ? (float)*address<T>(job.from, n, y + job.top, x + job.left, k) : 0;
    value = kiln_activate(c.activation, c.bias ? value + c.bias[k] : value);
    if (c.has_residual)
        value += (float)kiln_load(&job.residual, n * c.residual.image + y * c.residual.row +
                                                     x * c.residual.pixel + k);
    value = kiln_activate({KILN_LEAKY, c.after_slope}, value);
    const int64_t offset = n * c.y.image + y * c.y.row + x * c.y.pixel + k;
    if (job.result.dtype == KILN_F32) ((float *)c.y.data)[offset] = value;
    if (job.result.dtype == KILN_BF16) ((bfloat *)c.y.data)[offset] = value;
    if (job.result.dtype != KILN_F16) return;
    ((half *)c.y.data)[offset] = value;
    report_overflow(fabsf(value), job.overflow);
}

/* A map with its other sizes and its type. */
typedef struct operand {
    kiln_map map;
    int batch, channels;
    kiln_dtype dtype;
} operand;

static operand operand_of(const kiln_view *view)
{
    return {kiln_map_of(view), (int)view->shape.dims[0], (int)view->shape.dims[1], view->dtype};
}

/* `through` may be NULL for a plain copy. */
static kiln_status carry(void *gpu, const kiln_launch *launch, const operand *from, int top,
                         int left, const operand *to, const kiln_convolution *through,
                         kiln_error *err)
{
    transfer job = {through ? *through : kiln_convolution{},
                    from->map,
                    {NULL, to->dtype},
                    launch->call.in[KILN_CONV_RESIDUAL],
                    top,
                    left,
                    from->channels,
                    divisor_of(to->channels),
                    divisor_of(to->map.width),
                    divisor_of(to->map.height),
                    (uint32_t)to->batch * to->channels * to->map.height * to->map.width,
                    launch->overflow};
    if (!through) job.c.after_slope = 1;
    job.c.y = to->map;
    job.residual.data = job.c.residual.data;
    return start(gpu, launch, FOR_TYPE(from->dtype, move), one_thread_each(job.count), job, err);
}

/* Hands out scratch memory. Offers use one without a base, only to learn the size. */
typedef struct scratch {
    char *base;
    size_t used;
} scratch;

static void *take(scratch *s, size_t bytes)
{
    s->used += KILN_ROUND_UP(bytes, KILN_ALIGNMENT);
    return s->base + s->used - KILN_ROUND_UP(bytes, KILN_ALIGNMENT);
}

static size_t bytes_of(const operand *o)
{
    return (size_t)o->batch * o->map.height * o->map.width * o->channels *
           kiln_dtype_size(o->dtype);
}

static operand take_dense(scratch *s, kiln_dtype dtype, int batch, int channels, int height,
                          int width)
{
    operand o = {{NULL, height, width, (int64_t)height * width * channels,
                  (int64_t)width * channels, channels},
                 batch,
                 channels,
                 dtype};
    o.map.data = take(s, bytes_of(&o));
    return o;
}

/* Tensor cores want channels in eights. */
static int padded(int channels, int groups, kiln_dtype dtype)
{
    return groups == 1 && is_16_bit(dtype) ? KILN_ROUND_UP(channels, 8) : channels;
}

/* cuDNN gives its sums in the type of its operands. Those are widened for a float32 result; for the
 * rare activations, some of which magnify rounding; and from f16, as some of its kernels turn a sum
 * that overflows into a small finite one. */
enum { RANK, WIDENS };

static filter_layout layout_of(const kiln_convolution *c, kiln_dtype dtype, const int *config)
{
    if (config && config[WIDENS]) dtype = KILN_F32;
    return {dtype, padded(c->groups * c->count, c->groups, dtype), kiln_taps(&c->window),
            padded(c->depth, c->groups, dtype)};
}

static void set_dims(int *dims, const operand *o)
{
    dims[0] = o->batch, dims[1] = o->channels, dims[2] = o->map.height, dims[3] = o->map.width;
}

/* One convolution or filter gradient as cuDNN sees it. */
typedef struct staging {
    operand x, y, filters;
    bool copies_x;
    kiln_dense_convolution dense;
} staging;

static staging stage(scratch *s, const operand *x, const kiln_map *y, int filters, int groups,
                     const kiln_window *w, const int *config)
{
    staging st = {*x};
    const kiln_dtype dtype = config[WIDENS] ? KILN_F32 : x->dtype;
    const int channels = padded(x->channels, groups, dtype), size[] = {x->map.height, x->map.width},
              out[] = {y->height, y->width};
    int needed[2];
    st.copies_x = x->map.pixel != channels || channels != x->channels || dtype != x->dtype;
    for (int i = 0; i < 2; i++) { /* cuDNN pads both sides alike, and by less than the window */
        const int reach = (w->size[i] - 1) * w->dilation[i] + 1,
                  room = size[i] + 2 * w->pad_before[i] - reach;
        needed[i] = (out[i] - 1) * w->stride[i] + reach;
        st.copies_x |= w->pad_before[i] < 0 || w->pad_before[i] >= reach || room < 0 ||
                       room / w->stride[i] + 1 != out[i];
    }
    if (st.copies_x) st.x = take_dense(s, dtype, x->batch, channels, needed[0], needed[1]);
    st.y = take_dense(s, dtype, x->batch, padded(filters, groups, dtype), y->height, y->width);
    st.filters = take_dense(s, dtype, st.y.channels, channels / groups, w->size[0], w->size[1]);

    kiln_dense_convolution *d = &st.dense;
    *d = {dtype, dtype != x->dtype};
    set_dims(d->x_dims, &st.x);
    set_dims(d->y_dims, &st.y);
    set_dims(d->filter_dims, &st.filters);
    for (int i = 0; i < 2; i++)
        d->pad[i] = st.copies_x ? 0 : w->pad_before[i], d->stride[i] = w->stride[i],
        d->dilation[i] = w->dilation[i];
    d->groups = groups, d->rank = config[RANK] - 1;
    d->x = st.x.map.data, d->y = st.y.map.data, d->filters = st.filters.map.data;
    /* Enough for cuDNN to hold every operand again in float32. */
    d->workspace_bytes =
        (32 << 20) + 2 * (bytes_of(&st.x) + bytes_of(&st.y) + bytes_of(&st.filters));
    d->workspace = take(s, d->workspace_bytes);
    return st;
}

static kiln_status copy_input(void *gpu, const kiln_launch *launch, const staging *st,
                              const kiln_window *w, kiln_error *err)
{
    const operand x = operand_of(launch->call.in);
    return st->copies_x
               ? carry(gpu, launch, &x, -w->pad_before[0], -w->pad_before[1], &st->x, NULL, err)
               : KILN_OK;
}

static staging stage_phase(scratch *s, const kiln_call *call, const kiln_convolution *c,
                           const int *config)
{
    const operand x = operand_of(call->in);
    return stage(s, &x, &c->y, c->groups * c->count, c->groups, &c->window, config);
}

static staging stage_gradient(scratch *s, const kiln_call *call, const int *config)
{
    const operand x = operand_of(&call->in[0]), dy = operand_of(&call->in[1]);
    return stage(s, &x, &dy.map, dy.channels, call->attr.conv.groups, &call->attr.conv.window,
                 config);
}

static kiln_status run_cudnn_gradient(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    scratch s = {(char *)launch->scratch};
    staging st = stage_gradient(&s, call, launch->tactic.config);
    const operand dy = operand_of(&call->in[1]), out = operand_of(call->out);
    KILN_TRY(copy_input(gpu, launch, &st, &call->attr.conv.window, err));
    if (dy.map.pixel == st.y.channels && dy.channels == st.y.channels)
        st.dense.y = dy.map.data;
    else
        KILN_TRY(carry(gpu, launch, &dy, 0, 0, &st.y, NULL, err));
    st.dense.finds_filters = true;
    KILN_TRY(kiln_cudnn_convolve((kiln_gpu *)gpu, launch->lane, &st.dense, err));
    return carry(gpu, launch, &st.filters, 0, 0, &out, NULL, err);
}

static kiln_status finish(void *gpu, const kiln_launch *launch, const operand *sums,
                          const kiln_convolution *c, kiln_error *err)
{
    const operand y = {c->y, c->batch, c->groups * c->count, launch->call.out[0].dtype};
    return carry(gpu, launch, sums, 0, 0, &y, c, err);
}

static kiln_status run_cudnn(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    if (launch->call.op == KILN_OP_CONV_FILTER_GRAD) return run_cudnn_gradient(gpu, launch, err);
    const phases p = phases_of(&launch->call, layout_of, launch->tactic.config, launch->packed);
    for (int i = 0; i < p.count; i++) {
        const kiln_convolution *c = &p.convolutions[i];
        scratch s = {(char *)launch->scratch};
        staging st = stage_phase(&s, &launch->call, c, launch->tactic.config);
        st.dense.filters = p.packed[i].filters;
        KILN_TRY(copy_input(gpu, launch, &st, &c->window, err));
        KILN_TRY(kiln_cudnn_convolve((kiln_gpu *)gpu, launch->lane, &st.dense, err));
        KILN_TRY(finish(gpu, launch, &st.y, c, err));
    }
    return KILN_OK;
}

static bool suits_libraries(const void *gpu, const kiln_call *call)
{
    const kiln_dtype dtype = call->in[0].dtype, result = call->out[0].dtype;
    return (dtype == KILN_F32 || dtype == KILN_F16 ||
            (dtype == KILN_BF16 && ((const kiln_gpu *)gpu)->generation >= 80)) &&
           (result == KILN_F32 || is_16_bit(result)) && !kiln_present(&call->out[1]) &&
           (call->op != KILN_OP_CONV_FILTER_GRAD || call->in[1].dtype == dtype);
}

/* Far above any of Kiln's own kernels, as the extra passes make it: those then never wait for the
 * libraries to load. */
static const float LIBRARY_COST = 1e9f;

static void offer_cudnn(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    if (!suits_libraries(gpu, call)) return;
    kiln_tactic tactic = {NULL, {}, 0, 0, 2 * LIBRARY_COST};
    if (call->op == KILN_OP_CONV_FILTER_GRAD) {
        scratch s = {};
        stage_gradient(&s, call, tactic.config);
        tactic.scratch_bytes = s.used;
    } else {
        tactic.config[WIDENS] = call->out[0].dtype != call->in[0].dtype ||
                                !is_common(call->attr.conv.activation) ||
                                call->in[0].dtype == KILN_F16;
        const phases p = phases_of(call, layout_of, tactic.config, NULL);
        if (!p.count) return;
        tactic.packed_bytes = p.packed_bytes;
        for (int i = 0; i < p.count; i++) {
            scratch s = {};
            stage_phase(&s, call, &p.convolutions[i], tactic.config);
            tactic.scratch_bytes = KILN_MAX(tactic.scratch_bytes, s.used);
        }
    }
    for (tactic.config[RANK] = 1; tactic.config[RANK] <= 2; tactic.config[RANK]++)
        kiln_offer(offers, tactic);
}

static kiln_status pack(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    return launch->call.op == KILN_OP_CONV_FILTER_GRAD ? KILN_OK
                                                       : pack_phases(gpu, launch, layout_of, err);
}

const kiln_kernel kiln_gpu_cudnn = {"cudnn", KILN_CONVOLUTIONS | KILN_OP_BIT(CONV_FILTER_GRAD),
                                    offer_cudnn, pack, run_cudnn};

static void offer_cublas(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    const kiln_window *w = &call->attr.conv.window;
    for (int i = 0; i < 2; i++)
        if (w->size[i] != 1 || w->stride[i] != 1 || w->pad_before[i] || w->pad_after[i]) return;
    if (!suits_libraries(gpu, call) || call->attr.conv.groups != 1) return;
    if (call->op == KILN_OP_CONV_FILTER_GRAD) {
        if (call->out[0].dtype == KILN_F32)
            kiln_offer(offers, {NULL, {}, KILN_CUBLAS_WORKSPACE, 0, LIBRARY_COST});
        return;
    }
    const phases p = phases_of(call, layout_of, NULL, NULL);
    if (p.count)
        kiln_offer(offers, {NULL,
                            {},
                            KILN_CUBLAS_WORKSPACE +
                                (size_t)kiln_pixels(call->out) * p.layouts[0].rows * sizeof(float),
                            p.packed_bytes,
                            LIBRARY_COST});
}

static kiln_status run_cublas(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const operand x = operand_of(&call->in[0]);
    const int pixels = (int)kiln_pixels(call->in);
    scratch s = {(char *)launch->scratch};
    void *workspace = take(&s, KILN_CUBLAS_WORKSPACE);
    if (call->op == KILN_OP_CONV_FILTER_GRAD) {
        const operand dy = operand_of(&call->in[1]);
        const kiln_dense_product product = {x.dtype,
                                            dy.channels,
                                            x.channels,
                                            pixels,
                                            1,
                                            {dy.map.data, (int)dy.map.pixel, true},
                                            {x.map.data, (int)x.map.pixel, true},
                                            {call->out[0].data, x.channels},
                                            workspace};
        return kiln_cublas_multiply((kiln_gpu *)gpu, launch->lane, &product, err);
    }
    const phases p = phases_of(call, layout_of, NULL, launch->packed);
    const operand sums =
        take_dense(&s, KILN_F32, x.batch, p.layouts[0].rows, x.map.height, x.map.width);
    const kiln_dense_product product = {x.dtype,
                                        pixels,
                                        sums.channels,
                                        x.channels,
                                        1,
                                        {x.map.data, (int)x.map.pixel},
                                        {p.packed[0].filters, p.layouts[0].depth},
                                        {sums.map.data, sums.channels},
                                        workspace};
    KILN_TRY(kiln_cublas_multiply((kiln_gpu *)gpu, launch->lane, &product, err));
    return finish(gpu, launch, &sums, p.convolutions, err);
}

const kiln_kernel kiln_gpu_cublas = {"cublas", KILN_CONVOLUTIONS | KILN_OP_BIT(CONV_FILTER_GRAD),
                                     offer_cublas, pack, run_cublas};
