/* Walks tensors of any rank and strides in the order of their memory. */
#pragma once

#include "graph/op.h"

enum { KILN_MOST_WALKED = 4 };

/* The axes of a shape, fastest first, with neighbours merged wherever every view allows it. Axes
 * past the rank have length 1. */
typedef struct kiln_walk {
    int rank;
    int64_t count, dims[KILN_MAX_RANK];
    int64_t steps[KILN_MAX_RANK][KILN_MOST_WALKED]; /* 0 where a view is broadcast or absent */
} kiln_walk;

/* The first view decides the order. */
kiln_walk kiln_walk_of(const kiln_shape *shape, const kiln_view *views, int count);

/* Makes the second view's fastest axis the walk's second, if it is not the first, so that a tile of
 * the two reads and writes whole cache lines. Returns whether it did. */
bool kiln_walk_pair_fastest(kiln_walk *walk);

/* A view's offset at place number `index` of the axes from `axis` on. */
static inline int64_t kiln_walk_offset(const kiln_walk *w, int view, int axis, int64_t index)
{
    int64_t offset = 0;
    for (; axis + 1 < w->rank; index /= w->dims[axis++])
        offset += index % w->dims[axis] * w->steps[axis][view];
    return offset + index * w->steps[axis][view];
}

/* An op that combines the elements of each line: REDUCE, the softmaxes, LAYER_NORM, LRN and its
 * gradient. Both walks are of in[0], out[0], in[1] and in[2], in that order. */
typedef struct kiln_line_walks {
    kiln_walk along, across;
} kiln_line_walks;

kiln_line_walks kiln_line_walks_of(const kiln_call *call);

/* An op that only moves elements, as copies between views of one shape, to be done in order. */
typedef struct kiln_moves {
    struct {
        kiln_view to, from; /* `from` is absent for zeros */
    } at[KILN_MAX_INPUTS];
    int count;
    size_t scratch_bytes;
} kiln_moves;

#define KILN_MOVEMENTS                                                                             \
    (KILN_OP_BIT(COPY) | KILN_OP_BIT(RESHAPE) | KILN_OP_BIT(TRANSPOSE) | KILN_OP_BIT(CONCAT) |     \
     KILN_OP_BIT(SLICE) | KILN_OP_BIT(SPREAD))

kiln_moves kiln_moves_of(const kiln_call *call, void *scratch);
