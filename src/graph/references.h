/* Every op's reference: kiln_reference_NAME(call, item) does one of call->items independent pieces
 * of work, for any types and strides, in double precision. Plain, slow, and compiled for the GPU
 * as well, so that each device can run every op. */
#pragma once

#include "graph/ops/class_loss.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/function.h"
#include "graph/ops/gather.h"
#include "graph/ops/image.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/norm.h"
#include "graph/ops/pool.h"
#include "graph/ops/random.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "graph/ops/sample_norm.h"
#include "graph/ops/update.h"
#include "graph/ops/yolo.h"
