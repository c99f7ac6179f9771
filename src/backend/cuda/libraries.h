/* Bare convolutions and matrix products through cuDNN and cuBLAS, on dense channels-last memory. */
#pragma once

#include "backend/cuda/gpu.h"

typedef struct kiln_dense_convolution {
    kiln_dtype dtype;
    bool widened; /* float32 that came from 16 bits, which TF32 holds exactly */
    int x_dims[4], filter_dims[4], y_dims[4];
    int pad[2], stride[2], dilation[2], groups;
    void *x, *filters, *y;
    bool finds_filters; /* their gradient, with y as dy */
    int rank;           /* which of the algorithms that cuDNN proposes, from 0 */
    void *workspace;
    size_t workspace_bytes;
} kiln_dense_convolution;

kiln_status kiln_cudnn_convolve(kiln_gpu *gpu, int lane, const kiln_dense_convolution *c,
                                kiln_error *err);

/* c (rows x columns, dense, float32) = a (rows x depth) b^T (columns x depth), in C order. If
 * `transposed`, a and b are both stored depth first. */
typedef struct kiln_dense_product {
    kiln_dtype dtype;
    int rows, columns, depth;
    const void *a, *b;
    int a_pitch, b_pitch;
    bool transposed;
    float *c;
    void *workspace;
    size_t workspace_bytes;
} kiln_dense_product;

kiln_status kiln_cublas_multiply(kiln_gpu *gpu, int lane, const kiln_dense_product *p,
                                 kiln_error *err);
