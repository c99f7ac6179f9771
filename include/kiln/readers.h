/* Reads common files of samples into tensors on `device`. The caller frees the tensors, which are
 * NULL on failure. A malformed file is KILN_BAD_FILE, with the place and the cause. */
#ifndef KILN_READERS_H
#define KILN_READERS_H

#include <kiln/tensor.h>

/* MNIST's IDX format, plain or gzipped, with elements of u8, i32, f32 or f64. */
KILN_API kiln_status kiln_read_idx(const char *path, kiln_device *device, kiln_tensor **out,
                                   kiln_error *err);

/* CIFAR's binary files, joined: N x 3 x 32 x 32 images and N labels, both u8. `classes` is 10 for
 * CIFAR-10, and 20 or 100 for the coarse or the fine labels of CIFAR-100. */
KILN_API kiln_status kiln_read_cifar(const char *const *paths, int count, int classes,
                                     kiln_device *device, kiln_tensor **images,
                                     kiln_tensor **labels, kiln_error *err);

/* Rows x columns of f64, from finite numbers with a decimal point. After `skipped_lines` lines, the
 * first row sets the separator (tab, semicolon or comma), and is a header if it has no numbers.
 * Fields may be quoted, and rows with nothing in them are left out. */
KILN_API kiln_status kiln_read_csv(const char *path, int skipped_lines, kiln_device *device,
                                   kiln_tensor **out, kiln_error *err);

#endif
