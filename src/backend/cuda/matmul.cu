/* Matrix products through cuBLAS. An operand whose layout it cannot take goes through scratch
 * memory, and so does a 16-bit result, for the sake of the overflow flag. */
#include "backend/cuda/strided.cuh"

extern "C" {
#include "backend/cuda/libraries.h"
#include "graph/ops/matmul.h"
}

enum { A, B, C };

typedef struct product {
    kiln_view given[3], used[3]; /* the operands have the summed axis last */
    bool staged[3];
    size_t scratch_bytes;
} product;

static kiln_view with_depth_last(const kiln_call *call, int operand)
{
    int order[KILN_MAX_RANK] = {0, 1, 2, 3, 4, 5};
    order[call->out[0].shape.rank - 2] = kiln_kept_axis(call, operand);
    order[call->out[0].shape.rank - 1] = kiln_summed_axis(call, operand);
    return kiln_view_transposed(&call->in[operand], order);
}

/* In the order of a dense result. */
static kiln_walk batches_of(const kiln_view &view, kiln_shape result)
{
    result.dims[result.rank - 1] = result.dims[result.rank - 2] = 1;
    const kiln_view views[] = {kiln_view_dense(NULL, KILN_F32, &result), view};
    return kiln_walk_of(&result, views, KILN_LENGTH(views));
}

/* Its pitch is 0 if neither axis is contiguous. */
static kiln_dense_matrix matrix_of(const kiln_view &view, const kiln_shape &result)
{
    const int64_t *dims = view.shape.dims + view.shape.rank - 2,
                  *strides = view.strides + view.shape.rank - 2;
    const kiln_walk batches = batches_of(view, result);
    kiln_dense_matrix matrix = {view.data, 0, strides[1] != 1 && dims[1] > 1, batches.steps[0][1]};
    const int inner = !matrix.transposed, outer = !inner;
    if (batches.rank <= 1 && (strides[inner] == 1 || dims[inner] == 1))
        matrix.pitch = (int)(dims[outer] > 1 ? strides[outer] : dims[inner]);
    return matrix;
}

static product product_of(const kiln_call *call, char *scratch)
{
    product p = {{with_depth_last(call, A), with_depth_last(call, B), call->out[0]}};
    const kiln_shape result = call->out[0].shape;
    const kiln_dtype shared = p.given[A].dtype == p.given[B].dtype ? p.given[A].dtype : KILN_F32;
    p.scratch_bytes = KILN_CUBLAS_WORKSPACE;
    for (int i = A; i <= C; i++) {
        const kiln_dense_matrix matrix = matrix_of(p.given[i], result);
        const kiln_dtype dtype = i == C ? KILN_F32 : shared;
        p.used[i] = p.given[i];
        p.staged[i] = !matrix.pitch || p.given[i].dtype != dtype || (i == C && matrix.transposed);
        if (!p.staged[i]) continue;
        kiln_shape shape = p.given[i].shape;
        memcpy(shape.dims, result.dims, (result.rank - 2) * sizeof *shape.dims);
        p.used[i] = kiln_view_dense(scratch + p.scratch_bytes, dtype, &shape);
        p.scratch_bytes += KILN_ROUND_UP(kiln_view_bytes(&p.used[i]), KILN_ALIGNMENT);
    }
    return p;
}

static void offer(void *gpu, const kiln_call *call, kiln_offers *offers)
{
    if (!all_hold_floats(call) ||
        (call->in[A].dtype == KILN_BF16 && ((const kiln_gpu *)gpu)->generation < 80))
        return;
    const product p = product_of(call, NULL);
    kiln_tactic tactic = STRIDED_TACTIC;
    tactic.scratch_bytes = p.scratch_bytes;
    if (kiln_count(&p.used[A]) <= INT32_MAX && kiln_count(&p.used[B]) <= INT32_MAX)
        kiln_offer(offers, tactic);
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const product p = product_of(&launch->call, (char *)launch->scratch);
    const kiln_shape result = p.given[C].shape;
    for (int i = A; i <= B; i++)
        if (p.staged[i]) KILN_TRY(kiln_gpu_copy(gpu, launch, p.used[i], p.given[i], err));
    const kiln_dense_product dense = {p.used[A].dtype,
                                      (int)result.dims[result.rank - 2],
                                      (int)result.dims[result.rank - 1],
                                      (int)kiln_matmul_depth(&launch->call),
                                      (int)batches_of(p.used[C], result).count,
                                      matrix_of(p.used[A], result),
                                      matrix_of(p.used[B], result),
                                      matrix_of(p.used[C], result),
                                      launch->scratch};
    KILN_TRY(kiln_cublas_multiply((kiln_gpu *)gpu, launch->lane, &dense, err));
    return p.staged[C] ? kiln_gpu_copy(gpu, launch, p.given[C], p.used[C], err) : KILN_OK;
}

const kiln_kernel kiln_gpu_matmul = {"cublas", KILN_OP_BIT(MATMUL), offer, NULL, run};
