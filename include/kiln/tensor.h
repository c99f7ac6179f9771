/* Arrays of numbers on a device.
 *
 * The caller frees every tensor that a call gives it, views too, with kiln_tensor_free(), in any
 * order. On failure *out is NULL. One thread at a time may use a device and its tensors.
 * Work on a device runs in the order of the calls; a call that only queues its work says so. */
#ifndef KILN_TENSOR_H
#define KILN_TENSOR_H

#include <kiln/stream.h>
#include <stdio.h>

typedef struct kiln_tensor kiln_tensor;

typedef struct kiln_tensor_info {
    kiln_dtype dtype;
    kiln_shape shape;
    int64_t strides[KILN_MAX_RANK]; /* in elements */
    bool dense;                     /* in C order, with no gaps */
    void *data;                     /* the first element, in the device's memory */
    kiln_device *device;            /* the tensor keeps it alive */
} kiln_tensor_info;

/* Zeros, in C order. A shape has 1 to KILN_MAX_RANK axes, of any length from 0, and fewer than 2^31
 * elements. */
KILN_API kiln_status kiln_tensor_create(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                        kiln_tensor **out, kiln_error *err);

/* The same in host memory that `device` reaches directly. The host may use `data` while no queued
 * work does, and kiln_tensor_copy_async() between it and the device's tensors does not wait.
 * A GPU keeps up to 256 MB of freed pinned memory, so making one again is cheap. */
KILN_API kiln_status kiln_tensor_create_pinned(kiln_device *device, kiln_dtype dtype,
                                               kiln_shape shape, kiln_tensor **out,
                                               kiln_error *err);

/* The same in managed memory, whose pages move to the device or the host as each touches them. The
 * host may use `data` while the device has no work queued. */
KILN_API kiln_status kiln_tensor_create_managed(kiln_device *device, kiln_dtype dtype,
                                                kiln_shape shape, kiln_tensor **out,
                                                kiln_error *err);

/* A tensor on the caller's memory, which must be `device`'s kind and outlive the tensor, its views
 * and any work queued on them. `strides` are in elements; NULL means C order. */
KILN_API kiln_status kiln_tensor_wrap(kiln_device *device, kiln_dtype dtype, kiln_shape shape,
                                      const int64_t *strides, void *data, kiln_tensor **out,
                                      kiln_error *err);

KILN_API void kiln_tensor_free(kiln_tensor *tensor);
KILN_API kiln_tensor_info kiln_tensor_describe(const kiln_tensor *tensor);

/* Views, which share the tensor's memory and keep it alive. `step` may be negative, `order` has the
 * old axis of each new one, and only a dense tensor can be reshaped. */
KILN_API kiln_status kiln_tensor_slice(kiln_tensor *tensor, int axis, int64_t start, int64_t length,
                                       int64_t step, kiln_tensor **out, kiln_error *err);
KILN_API kiln_status kiln_tensor_transpose(kiln_tensor *tensor, const int *order, kiln_tensor **out,
                                           kiln_error *err);
KILN_API kiln_status kiln_tensor_reshape(kiln_tensor *tensor, kiln_shape shape, kiln_tensor **out,
                                         kiln_error *err);

/* Copies between tensors of one shape, whatever their types, strides and devices; they may overlap.
 * Reals round to the nearest real and towards zero for an integer type, whose range they must fit.
 * The second only queues the copy if both tensors were made on one device. */
KILN_API kiln_status kiln_tensor_copy(kiln_tensor *to, const kiln_tensor *from, kiln_error *err);
KILN_API kiln_status kiln_tensor_copy_async(kiln_tensor *to, const kiln_tensor *from,
                                            kiln_error *err);

/* A new dense copy of type `dtype` on `device` (NULL: the same device). */
KILN_API kiln_status kiln_tensor_cast(const kiln_tensor *tensor, kiln_device *device,
                                      kiln_dtype dtype, kiln_tensor **out, kiln_error *err);

/* Copy every element from or to a host array of `dtype` in C order. */
KILN_API kiln_status kiln_tensor_write(kiln_tensor *tensor, kiln_dtype dtype, const void *values,
                                       kiln_error *err);
KILN_API kiln_status kiln_tensor_read(const kiln_tensor *tensor, kiln_dtype dtype, void *values,
                                      kiln_error *err);

typedef struct kiln_comparison {
    int64_t mismatches;
    int64_t first_mismatch;    /* its place in C order, or -1 */
    double largest_difference; /* infinite if only one of a pair is a NaN */
} kiln_comparison;

/* Two elements match if they are equal, both NaN, or within absolute + relative * |expected|. */
KILN_API kiln_status kiln_tensor_compare(const kiln_tensor *tensor, const kiln_tensor *expected,
                                         double relative, double absolute, kiln_comparison *out,
                                         kiln_error *err);

/* Writes the type, the shape and the values to `stream`, leaving out the middle of long axes. */
KILN_API kiln_status kiln_tensor_print(const kiln_tensor *tensor, FILE *stream, kiln_error *err);

/* Fills, which are queued. A random element depends only on the seed and on its place in C order,
 * so every device draws the same stream; Gaussian values agree to float32's rounding. */
KILN_API kiln_status kiln_tensor_fill(kiln_tensor *tensor, double value, kiln_error *err);
/* Ones on the diagonal of the last two axes, and zeros elsewhere. */
KILN_API kiln_status kiln_tensor_fill_identity(kiln_tensor *tensor, kiln_error *err);
KILN_API kiln_status kiln_tensor_fill_uniform(kiln_tensor *tensor, double low, double high,
                                              uint64_t seed, kiln_error *err);
KILN_API kiln_status kiln_tensor_fill_gaussian(kiln_tensor *tensor, double mean, double deviation,
                                               uint64_t seed, kiln_error *err);
KILN_API kiln_status kiln_tensor_fill_bernoulli(kiln_tensor *tensor, double probability,
                                                uint64_t seed, kiln_error *err);
/* For i32 and u8. */
KILN_API kiln_status kiln_tensor_fill_bits(kiln_tensor *tensor, uint64_t seed, kiln_error *err);
/* For weights of outputs x inputs x any window: uniform with variance 2 / (fan in + fan out), and
 * Gaussian with variance 2 / fan in. */
KILN_API kiln_status kiln_tensor_fill_glorot(kiln_tensor *tensor, uint64_t seed, kiln_error *err);
KILN_API kiln_status kiln_tensor_fill_he(kiln_tensor *tensor, uint64_t seed, kiln_error *err);

/* NumPy's files. A type that Kiln lacks is widened on loading (u64 to f64), and bf16, which NumPy
 * lacks, is saved as f32. Files are written whole or not at all. */
KILN_API kiln_status kiln_tensor_load_npy(const char *path, kiln_device *device, kiln_tensor **out,
                                          kiln_error *err);
KILN_API kiln_status kiln_tensor_save_npy(const char *path, const kiln_tensor *tensor,
                                          kiln_error *err);

typedef struct kiln_named_tensor {
    const char *name;
    kiln_tensor *tensor;
} kiln_named_tensor;

/* Sets each `tensor` to a new one from the file's entry of that name, or all to NULL on failure. */
KILN_API kiln_status kiln_tensors_load(const char *safetensors_path, kiln_device *device,
                                       kiln_named_tensor *tensors, int count, kiln_error *err);
KILN_API kiln_status kiln_tensors_save(const char *safetensors_path,
                                       const kiln_named_tensor *tensors, int count,
                                       kiln_error *err);

#endif
