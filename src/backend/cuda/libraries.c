#include "backend/cuda/libraries.h"

#include "base/text.h"

#include <cublas_v2.h>
#include <cudnn.h>

static kiln_status cudnn_status(cudnnStatus_t result, const char *call, int line, kiln_error *err)
{
    if (result == CUDNN_STATUS_SUCCESS) return KILN_OK;
    char reason[256] = "";
    cudnnGetLastErrorString(reason, sizeof reason);
    return kiln_fail(err, KILN_DEVICE_ERROR, "%.*s at %s:%d: %s %s", (int)strcspn(call, "("), call,
                     __FILE_NAME__, line, cudnnGetErrorString(result), reason);
}

static kiln_status cublas_status(cublasStatus_t result, const char *call, int line, kiln_error *err)
{
    if (result == CUBLAS_STATUS_SUCCESS) return KILN_OK;
    return kiln_fail(err, result == CUBLAS_STATUS_ALLOC_FAILED ? KILN_NO_MEMORY : KILN_DEVICE_ERROR,
                     "%.*s at %s:%d: %s", (int)strcspn(call, "("), call, __FILE_NAME__, line,
                     cublasGetStatusString(result));
}

#define CUDNN_TRY(call) KILN_TRY(cudnn_status(call, #call, __LINE__, err))
#define CUBLAS_TRY(call) KILN_TRY(cublas_status(call, #call, __LINE__, err))

kiln_status kiln_gpu_open_libraries(kiln_gpu *gpu, int lane, kiln_error *err)
{
    CUDA_TRY(cudaSetDevice(gpu->index));
    if (!gpu->cudnn[lane]) CUDNN_TRY(cudnnCreate((cudnnHandle_t *)&gpu->cudnn[lane]));
    if (!gpu->cublas[lane]) CUBLAS_TRY(cublasCreate((cublasHandle_t *)&gpu->cublas[lane]));
    return KILN_OK;
}

void kiln_gpu_close_libraries(kiln_gpu *gpu)
{
    for (int lane = 0; lane < KILN_MAX_LANES; lane++) {
        if (gpu->cudnn[lane]) cudnnDestroy(gpu->cudnn[lane]);
        if (gpu->cublas[lane]) cublasDestroy(gpu->cublas[lane]);
    }
}

void kiln_gpu_library_versions(char *out, size_t size)
{
    const int version = (int)cudnnGetVersion();
    kiln_format(out, size, "cuDNN %d.%d", version / 10000, version / 100 % 100);
}

/* Sets *ready unless the recording must be made again with the handles open. */
static kiln_status need_libraries(kiln_gpu *gpu, int lane, bool *ready, kiln_error *err)
{
    *ready = gpu->cublas[lane] || !gpu->recording;
    if (!*ready) gpu->wanted_lanes |= 1u << lane;
    CUDA_TRY(cudaSetDevice(gpu->index));
    return *ready && !gpu->cublas[lane] ? kiln_gpu_open_libraries(gpu, lane, err) : KILN_OK;
}

typedef struct descriptors {
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t filters;
    cudnnConvolutionDescriptor_t convolution;
} descriptors;

static const float one = 1, zero = 0;

static kiln_status describe(const kiln_dense_convolution *c, descriptors *d, kiln_error *err)
{
    const cudnnDataType_t type = c->dtype == KILN_F32   ? CUDNN_DATA_FLOAT
                                 : c->dtype == KILN_F16 ? CUDNN_DATA_HALF
                                                        : CUDNN_DATA_BFLOAT16;
    CUDNN_TRY(cudnnCreateTensorDescriptor(&d->x));
    CUDNN_TRY(cudnnCreateTensorDescriptor(&d->y));
    CUDNN_TRY(cudnnCreateFilterDescriptor(&d->filters));
    CUDNN_TRY(cudnnCreateConvolutionDescriptor(&d->convolution));
    CUDNN_TRY(cudnnSetTensorNdDescriptorEx(d->x, CUDNN_TENSOR_NHWC, type, 4, c->x_dims));
    CUDNN_TRY(cudnnSetTensorNdDescriptorEx(d->y, CUDNN_TENSOR_NHWC, type, 4, c->y_dims));
    CUDNN_TRY(cudnnSetFilterNdDescriptor(d->filters, type, CUDNN_TENSOR_NHWC, 4, c->filter_dims));
    CUDNN_TRY(cudnnSetConvolutionNdDescriptor(d->convolution, 2, c->pad, c->stride, c->dilation,
                                              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    CUDNN_TRY(cudnnSetConvolutionGroupCount(d->convolution, c->groups));
    /* cuDNN's default would round float32 operands to TF32. */
    CUDNN_TRY(cudnnSetConvolutionMathType(d->convolution, c->dtype == KILN_F32 && !c->widened
                                                              ? CUDNN_FMA_MATH
                                                              : CUDNN_TENSOR_OP_MATH));
    return KILN_OK;
}

enum { MOST_ALGORITHMS = 16 };

/* Lists the algorithms that fit the workspace, best first. FFT and Winograd round too coarsely. */
static kiln_status propose(cudnnHandle_t cudnn, const kiln_dense_convolution *c,
                           const descriptors *d, int *algorithms, int *count, kiln_error *err)
{
    cudnnConvolutionFwdAlgoPerf_t forward[MOST_ALGORITHMS];
    cudnnConvolutionBwdFilterAlgoPerf_t backward[MOST_ALGORITHMS];
    int proposed;
    if (c->finds_filters)
        CUDNN_TRY(cudnnGetConvolutionBackwardFilterAlgorithm_v7(
            cudnn, d->x, d->y, d->convolution, d->filters, MOST_ALGORITHMS, &proposed, backward));
    else
        CUDNN_TRY(cudnnGetConvolutionForwardAlgorithm_v7(
            cudnn, d->x, d->filters, d->convolution, d->y, MOST_ALGORITHMS, &proposed, forward));
    *count = 0;
    for (int i = 0; i < proposed; i++) {
        const int algorithm = c->finds_filters ? (int)backward[i].algo : (int)forward[i].algo;
        size_t bytes = 0;
        const bool usable =
            c->finds_filters
                ? (algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
                   algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3) &&
                      !cudnnGetConvolutionBackwardFilterWorkspaceSize(
                          cudnn, d->x, d->y, d->convolution, d->filters, algorithm, &bytes)
                : algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_GEMM &&
                      !cudnnGetConvolutionForwardWorkspaceSize(
                          cudnn, d->x, d->filters, d->convolution, d->y, algorithm, &bytes);
        if (usable && bytes <= c->workspace_bytes) algorithms[(*count)++] = algorithm;
    }
    return *count ? KILN_OK
                  : kiln_fail(err, KILN_UNSUPPORTED, "cuDNN has no algorithm for this convolution");
}

static kiln_status convolve(cudnnHandle_t cudnn, const kiln_dense_convolution *c, descriptors *d,
                            kiln_error *err)
{
    int algorithms[MOST_ALGORITHMS], count;
    KILN_TRY(describe(c, d, err));
    KILN_TRY(propose(cudnn, c, d, algorithms, &count, err));
    const int algorithm = algorithms[KILN_MIN(c->rank, count - 1)];
    if (c->finds_filters)
        CUDNN_TRY(cudnnConvolutionBackwardFilter(
            cudnn, &one, d->x, c->x, d->y, c->y, d->convolution, algorithm, c->workspace,
            c->workspace_bytes, &zero, d->filters, c->filters));
    else
        CUDNN_TRY(cudnnConvolutionForward(cudnn, &one, d->x, c->x, d->filters, c->filters,
                                          d->convolution, algorithm, c->workspace,
                                          c->workspace_bytes, &zero, d->y, c->y));
    return KILN_OK;
}

kiln_status kiln_cudnn_convolve(kiln_gpu *gpu, int lane, const kiln_dense_convolution *c,
                                kiln_error *err)
{
    bool ready;
    KILN_TRY(need_libraries(gpu, lane, &ready, err));
    if (!ready) return KILN_OK;
    CUDNN_TRY(cudnnSetStream(gpu->cudnn[lane], gpu->lanes[lane]));
    descriptors d = {};
    const kiln_status status = convolve(gpu->cudnn[lane], c, &d, err);
    if (d.x) cudnnDestroyTensorDescriptor(d.x);
    if (d.y) cudnnDestroyTensorDescriptor(d.y);
    if (d.filters) cudnnDestroyFilterDescriptor(d.filters);
    if (d.convolution) cudnnDestroyConvolutionDescriptor(d.convolution);
    return status;
}

kiln_status kiln_cublas_multiply(kiln_gpu *gpu, int lane, const kiln_dense_product *p,
                                 kiln_error *err)
{
    bool ready;
    KILN_TRY(need_libraries(gpu, lane, &ready, err));
    if (!ready) return KILN_OK;
    const cudaDataType_t type = p->dtype == KILN_F32   ? CUDA_R_32F
                                : p->dtype == KILN_F16 ? CUDA_R_16F
                                                       : CUDA_R_16BF;
    cublasHandle_t cublas = gpu->cublas[lane];
    CUBLAS_TRY(cublasSetStream(cublas, gpu->lanes[lane]));
    CUBLAS_TRY(cublasSetWorkspace(cublas, p->workspace, KILN_CUBLAS_WORKSPACE));
    /* cuBLAS counts in columns, so it is asked for the transpose, b a^T. */
    CUBLAS_TRY(cublasGemmStridedBatchedEx(
        cublas, p->b.transposed ? CUBLAS_OP_N : CUBLAS_OP_T,
        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, p->columns, p->rows, p->depth, &one, p->b.data,
        type, p->b.pitch, p->b.batch_step, p->a.data, type, p->a.pitch, p->a.batch_step, &zero,
        p->c.data, CUDA_R_32F, p->c.pitch, p->c.batch_step, p->batch, CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT));
    return KILN_OK;
}
