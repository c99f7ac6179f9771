/* The demo's data: pictures of circles, squares and triangles. */
#pragma once

#include "base/error.h"

/* Paints scene number `number`, `side` pixels square. A scene is the same at any size. */
kiln_status shapes_write_picture(uint64_t seed, int number, int side, const char *path,
                                 kiln_error *err);

/* Fills `folder` with the first `count` scenes, their labels and the class names. */
kiln_status shapes_write_dataset(uint64_t seed, int count, int side, const char *folder,
                                 kiln_error *err);
