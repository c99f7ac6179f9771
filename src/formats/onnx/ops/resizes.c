/* Resize, and the Upsample that it replaced. */
#include "formats/onnx/lowering.h"

#include "graph/ops/resize.h"

typedef enum coordinates {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
} coordinates;

/* Sets row or column `axis` of `r` for a source of `length` that is scaled by `scale`. */
static void locate(kiln_resize_attr *r, int axis, coordinates mode, double length, double scale)
{
    const double size = r->size[axis];
    r->step[axis] = mode == ALIGN_CORNERS ? (length - 1) / fmax(size - 1, 1) : 1 / scale;
    if (mode == ALIGN_CORNERS || mode == ASYMMETRIC || (mode == PYTORCH_HALF_PIXEL && size == 1))
        return;
    r->origin[axis] = r->step[axis] / 2 - (mode == TF_HALF_PIXEL_FOR_NN ? 0 : 0.5);
    if (mode == HALF_PIXEL_SYMMETRIC) r->origin[axis] += (length - size / scale) / 2;
}

/* The factor if each pixel is simply repeated, else 0. Places lie on a line, so its ends tell. */
static int repeats_along(const kiln_resize_attr *r, int axis, int64_t length)
{
    const int64_t size = r->size[axis], factor = size / length;
    if (size % length || r->step[axis] != (double)length / (double)size) return 0;
    const int64_t places[] = {0, factor - 1, factor % size, size - factor, size - 1};
    for (int i = 0; i < KILN_LENGTH(places); i++) {
        const int64_t repeated = places[i] / factor;
        if (kiln_resize_source(r, axis, places[i], length) != (double)repeated) return 0;
    }
    return (int)factor;
}

/* Gives each axis its scale and its new length. */
static bool read_sizes(lowering *l, const kiln_shape *x, double *scales, double *sizes)
{
    const tensor factors = kiln_onnx_setting(l, nullptr, l->onnx->opset < 11 ? 1 : 2),
                 lengths = kiln_onnx_setting(l, nullptr, 3),
                 list = kiln_onnx_setting(l, "axes", -1);
    const bool sized = lengths.type && kiln_shape_count(&lengths.shape);
    const tensor *given = sized ? &lengths : &factors;
    const kiln_onnx_axes axes = kiln_onnx_axes_of(l, &list, x->rank, x->rank);
    if (!kiln_require(l->g, given->type && kiln_shape_count(&given->shape) == axes.count,
                      "it needs a scale or a size for each axis"))
        return false;
    for (int axis = 0; axis < x->rank; axis++) {
        scales[axis] = 1;
        sizes[axis] = (double)x->dims[axis];
    }
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.at[i];
        const double number = kiln_onnx_real(given, i), length = (double)x->dims[axis];
        scales[axis] = sized ? number / length : number;
        sizes[axis] = sized ? number : floorf((float)(number * length));
        kiln_require(l->g, sizes[axis] >= 1 && sizes[axis] <= INT32_MAX,
                     "an axis cannot be resized to %g", sizes[axis]);
    }
    return !l->g->status;
}

static tensor resize(lowering *l)
{
    /* What makes rounding down do each kind of rounding. */
    static const double shifts[] = {0.5 - 1e-6, 0.5, 1 - 1e-6, 0};
    const bool is_old = l->onnx->opset < 11;
    const kiln_shape x = kiln_onnx_operand(l, 0).shape;
    kiln_resize_attr r = {.nearest =
                              !kiln_onnx_word(l, "mode", KILN_ONNX_WORDS("nearest", "linear"))};
    const int rounding =
        kiln_onnx_word(l, "nearest_mode",
                       KILN_ONNX_WORDS("round_prefer_floor", "round_prefer_ceil", "ceil", "floor"));
    const coordinates mode =
        kiln_onnx_word(l, "coordinate_transformation_mode",
                       KILN_ONNX_WORDS("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric", "tf_half_pixel_for_nn"));
    kiln_onnx_word(l, "keep_aspect_ratio_policy", KILN_ONNX_WORDS("stretch"));
    /* These three matter only to modes that are refused. */
    kiln_onnx_attribute(l, "cubic_coeff_a");
    kiln_onnx_attribute(l, "exclude_outside");
    kiln_onnx_attribute(l, "extrapolation_value");
    if (kiln_onnx_int(l, "antialias", 0)) return REFUSE(l, "Kiln does not support antialias=1");
    double scales[4] = {}, sizes[4] = {};
    if (x.rank != 4 || !kiln_shape_count(&x) || !read_sizes(l, &x, scales, sizes) ||
        scales[0] != 1 || scales[1] != 1)
        return REFUSE(l, "Kiln resizes only the height and width of a map");

    int factors[2];
    for (int i = 0; i < 2; i++) {
        const double length = (double)x.dims[2 + i], scale = scales[2 + i];
        if (mode == ALIGN_CORNERS && fabs(length * scale - sizes[2 + i]) > 1e-3)
            return REFUSE(l, "runtimes disagree on aligned corners at a scale of %g; give sizes",
                          scale);
        if (is_old && r.nearest && scale < 1)
            return REFUSE(l, "before opset 11, runtimes disagree on how a map is shrunk");
        r.size[i] = (int)sizes[2 + i];
        locate(&r, i, is_old ? ASYMMETRIC : mode, length, scale);
        if (r.nearest && !is_old) r.origin[i] += shifts[rounding];
        factors[i] = r.nearest ? repeats_along(&r, i, x.dims[2 + i]) : 0;
    }
    const kiln_value map = kiln_onnx_value(l, 0);
    return kiln_onnx_result(l, factors[0] && factors[1]
                                   ? kiln_upsample(l->g, map, factors[0], factors[1])
                                   : kiln_resize_at(l->g, map, r));
}

const kiln_onnx_op kiln_onnx_resizes[] = {
    {"Resize", resize, KILN_ONNX_RUNS, 1},
    {"Upsample", resize, KILN_ONNX_RUNS, 2},
    {nullptr},
};
