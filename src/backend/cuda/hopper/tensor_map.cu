#include "backend/cuda/hopper/tensor_map.cuh"

#include <cudaTypedefs.h>

static CUtensorMapSwizzle swizzle_of(int channels)
{
    return channels == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
}

/* A wider fetch would drag in the neighbours of a narrow slice. */
static CUtensorMapL2promotion promotion_of(int channels)
{
    return channels == 64 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
}

static kiln_status encoded(CUresult result, const char *call, int line, kiln_error *err)
{
    return kiln_cuda_status((cudaError_t)result, call, __FILE_NAME__, line, err);
}

static kiln_status map_tiles(const void *gpu, const void *data, int rank, const cuuint64_t *dims,
                             const cuuint64_t *strides, const cuuint32_t *box, int column_step,
                             CUtensorMap *out, kiln_error *err)
{
    const cuuint32_t steps[] = {1, (cuuint32_t)column_step, 1, 1};
    const PFN_cuTensorMapEncodeTiled_v12000 encode =
        (PFN_cuTensorMapEncodeTiled_v12000)((const kiln_gpu *)gpu)->encode_tiled;
    return encoded(encode(out, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, (void *)data, dims, strides,
                          box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(box[0]),
                          promotion_of(box[0]), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                   "cuTensorMapEncodeTiled", __LINE__, err);
}

kiln_status map_rows(const void *gpu, const void *data, int64_t width, int64_t height,
                     int64_t pitch, int channels, int rows, CUtensorMap *out, kiln_error *err)
{
    const cuuint64_t dims[] = {(cuuint64_t)width, (cuuint64_t)height}, stride = 2 * pitch;
    const cuuint32_t box[] = {(cuuint32_t)channels, (cuuint32_t)rows};
    return map_tiles(gpu, data, 2, dims, &stride, box, 1, out, err);
}

typedef struct extents {
    cuuint64_t dims[4], strides[3];
} extents;

static extents extents_of(const kiln_map *x, int batch, int depth)
{
    return {{(cuuint64_t)depth, (cuuint64_t)x->width, (cuuint64_t)x->height, (cuuint64_t)batch},
            {2 * (cuuint64_t)x->pixel, 2 * (cuuint64_t)x->row, 2 * (cuuint64_t)x->image}};
}

kiln_status map_patches(const void *gpu, const kiln_map *x, int batch, int depth, int channels,
                        int width, int height, int column_step, CUtensorMap *out, kiln_error *err)
{
    const extents e = extents_of(x, batch, depth);
    const cuuint32_t box[] = {(cuuint32_t)channels, (cuuint32_t)(width * column_step),
                              (cuuint32_t)height, 1};
    return map_tiles(gpu, x->data, 4, e.dims, e.strides, box, column_step, out, err);
}

/* The last origin of the window along an axis, from the map's last pixel. */
static int upper_corner(const kiln_map *x, const kiln_map *y, const kiln_window *w, int axis)
{
    return ((axis ? y->width : y->height) - 1) * w->stride[axis] - w->pad_before[axis] -
           ((axis ? x->width : x->height) - 1);
}

bool suits_im2col(const kiln_map *x, const kiln_map *y, const kiln_window *w)
{
    for (int axis = 0; axis < 2; axis++)
        if (abs(w->pad_before[axis]) > 127 || abs(upper_corner(x, y, w, axis)) > 127 ||
            w->stride[axis] > 8 || (w->size[axis] - 1) * w->dilation[axis] > 255)
            return false;
    return true;
}

kiln_status map_im2col(const void *gpu, const kiln_map *x, const kiln_map *y, const kiln_window *w,
                       int batch, int depth, int channels, int pixels, CUtensorMap *out,
                       kiln_error *err)
{
    const extents e = extents_of(x, batch, depth);
    const cuuint32_t steps[] = {1, (cuuint32_t)w->stride[1], (cuuint32_t)w->stride[0], 1};
    const int lower[] = {-w->pad_before[1], -w->pad_before[0]},
              upper[] = {upper_corner(x, y, w, 1), upper_corner(x, y, w, 0)};
    const PFN_cuTensorMapEncodeIm2col_v12000 encode =
        (PFN_cuTensorMapEncodeIm2col_v12000)((const kiln_gpu *)gpu)->encode_im2col;
    return encoded(encode(out, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, x->data, e.dims, e.strides, lower,
                          upper, channels, pixels, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                          swizzle_of(channels), promotion_of(channels),
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                   "cuTensorMapEncodeIm2col", __LINE__, err);
}
