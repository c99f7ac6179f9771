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

typedef struct kiln_dense_matrix {
    void *data;
    int pitch;
    bool transposed;    /* stored column by column */
    int64_t batch_step; /* in elements */
} kiln_dense_matrix;

enum { KILN_CUBLAS_WORKSPACE = 32 << 20 };

/* c (rows x columns, float32, not transposed) = a (rows x depth) b^T (columns x depth). */
typedef struct kiln_dense_product {
    kiln_dtype dtype;
    int rows, columns, depth, batch;
    kiln_dense_matrix a, b, c;
    void *workspace;
} kiln_dense_product;

kiln_status kiln_cublas_multiply(kiln_gpu *gpu, int lane, const kiln_dense_product *p,
                                 kiln_error *err);
