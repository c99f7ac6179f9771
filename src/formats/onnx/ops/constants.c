/* Ops that make constants, and those that Kiln has only for arithmetic on shapes. */
#include "formats/onnx/lowering.h"

#include <math.h>

static tensor constant(lowering *l)
{
    static const char *const forms[] = {"value_float", "value_floats", "value_int", "value_ints"};
    for (int i = 0; i < KILN_LENGTH(forms); i++)
        if (kiln_onnx_attribute(l, forms[i])) return kiln_onnx_setting(l, forms[i], -1);
    return REFUSE(l, "Kiln supports only dense constants of numbers");
}

static tensor constant_of_shape(lowering *l)
{
    static const float zero = 0;
    const tensor lengths = kiln_onnx_operand(l, 0);
    const Onnx__AttributeProto *value = kiln_onnx_attribute(l, "value");
    tensor y = {KILN_ONNX_TYPE(FLOAT), .data = &zero};
    if (value && !value->t) return REJECT(l, "'value' has the wrong type");
    if (value) l->g->status = kiln_onnx_read_tensor(value->t, nullptr, &l->arena, &y, &l->g->error);
    if (l->g->status || kiln_shape_count(&y.shape) != 1)
        return REJECT(l, "'value' is not a number");
    y.shape = kiln_onnx_shape_of(l, &lengths);
    y.uniform = true;
    kiln_onnx_require_shape(l, &y.shape);
    return y;
}

static int64_t clamped_axis(int64_t axis, int rank)
{
    return KILN_MAX(KILN_MIN(axis < 0 ? axis + rank : axis, rank), 0);
}

static tensor shape(lowering *l)
{
    const kiln_shape of = kiln_onnx_operand(l, 0).shape;
    const int64_t start = clamped_axis(kiln_onnx_int(l, "start", 0), of.rank),
                  end = clamped_axis(kiln_onnx_int(l, "end", of.rank), of.rank);
    double *values;
    const tensor y = kiln_onnx_new_constant(l, KILN_ONNX_TYPE(INT64),
                                            KILN_SHAPE(KILN_MAX(end - start, 0)), &values);
    for (int64_t axis = start; values && axis < end; axis++)
        values[axis - start] = (double)of.dims[axis];
    return y;
}

static tensor size(lowering *l)
{
    const kiln_shape of = kiln_onnx_operand(l, 0).shape;
    double *value;
    const tensor y = kiln_onnx_new_constant(l, KILN_ONNX_TYPE(INT64), (kiln_shape){}, &value);
    if (value) *value = (double)kiln_shape_count(&of);
    return y;
}

static tensor range(lowering *l)
{
    enum { START, LIMIT, STEP };
    double given[3];
    for (int i = 0; i < KILN_LENGTH(given); i++) {
        const tensor x = kiln_onnx_operand(l, i);
        if (kiln_shape_count(&x.shape) != 1) return REJECT(l, "operand %d is not a number", i);
        given[i] = kiln_onnx_real(&x, 0);
    }
    const double count = ceil((given[LIMIT] - given[START]) / given[STEP]);
    if (!isfinite(count)) return REJECT(l, "the range has no end");
    double *values;
    const tensor y =
        kiln_onnx_new_constant(l, kiln_onnx_operand(l, 0).type,
                               KILN_SHAPE((int64_t)fmin(fmax(count, 0), 0x1p53)), &values);
    for (int64_t i = 0; values && i < y.shape.dims[0]; i++)
        values[i] = given[START] + (double)i * given[STEP];
    kiln_onnx_settle(l, &y);
    return y;
}

/* Those up to OR give booleans. */
typedef enum formula {
    EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    LESS,
    LESS_OR_EQUAL,
    NOT,
    AND,
    OR,
    WHERE,
    CEIL,
    FLOOR,
    ROUND,
    SINE,
    COSINE,
    MODULO,    /* with the sign of the divisor */
    REMAINDER, /* with the sign of the dividend */
} formula;

static double work_out(formula kind, double a, double b, double c)
{
    switch (kind) {
    case EQUAL: return a == b;
    case GREATER: return a > b;
    case GREATER_OR_EQUAL: return a >= b;
    case LESS: return a < b;
    case LESS_OR_EQUAL: return a <= b;
    case NOT: return a == 0;
    case AND: return a != 0 && b != 0;
    case OR: return a != 0 || b != 0;
    case WHERE: return a != 0 ? b : c;
    case CEIL: return ceil(a);
    case FLOOR: return floor(a);
    case ROUND: return nearbyint(a);
    case SINE: return sin(a);
    case COSINE: return cos(a);
    default: {
        const double rest = fmod(a, b);
        return kind == MODULO && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    }
}

/* Element number `index` of the operand, once it is broadcast to `shape`. */
static double broadcast_element(const tensor *x, const kiln_shape *shape, int64_t index)
{
    int64_t offset = 0, stride = 1;
    for (int back = 1; back <= x->shape.rank; back++) {
        const int64_t length = shape->dims[shape->rank - back],
                      own = x->shape.dims[x->shape.rank - back];
        offset += index % length % own * stride;
        index /= length;
        stride *= own;
    }
    return kiln_onnx_real(x, offset);
}

static tensor by_formula(lowering *l)
{
    const int count = l->step->op->required;
    formula kind = l->step->op->variant;
    if (kind == MODULO && kiln_onnx_int(l, "fmod", 0)) kind = REMAINDER;
    tensor x[3] = {};
    kiln_shape whole = {};
    for (int i = 0; i < count; i++) {
        x[i] = kiln_onnx_operand(l, i);
        whole = kiln_onnx_broadcast(l, whole, x[i].shape);
    }
    double *values;
    const tensor y = kiln_onnx_new_constant(
        l, kind <= OR ? KILN_ONNX_TYPE(BOOL) : x[kind == WHERE].type, whole, &values);
    for (int64_t e = 0, elements = kiln_shape_count(&whole); values && e < elements; e++) {
        double given[3] = {};
        for (int i = 0; i < count; i++)
            given[i] = broadcast_element(&x[i], &whole, e);
        values[e] = work_out(kind, given[0], given[1], given[2]);
    }
    kiln_onnx_settle(l, &y);
    return y;
}

const kiln_onnx_op kiln_onnx_constants[] = {
    {"And", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, AND},
    {"Ceil", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, CEIL},
    {"Constant", constant, KILN_ONNX_ONLY_CONSTANTS},
    {"ConstantOfShape", constant_of_shape, KILN_ONNX_ONLY_CONSTANTS, 1},
    {"Cos", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, COSINE},
    {"Equal", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, EQUAL},
    {"Floor", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, FLOOR},
    {"Greater", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, GREATER},
    {"GreaterOrEqual", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, GREATER_OR_EQUAL},
    {"Less", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, LESS},
    {"LessOrEqual", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, LESS_OR_EQUAL},
    {"Mod", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, MODULO},
    {"Not", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, NOT},
    {"Or", by_formula, KILN_ONNX_ONLY_CONSTANTS, 2, OR},
    {"Range", range, KILN_ONNX_ONLY_CONSTANTS, 3},
    {"Round", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, ROUND},
    {"Shape", shape, KILN_ONNX_MEASURES, 1},
    {"Sin", by_formula, KILN_ONNX_ONLY_CONSTANTS, 1, SINE},
    {"Size", size, KILN_ONNX_MEASURES, 1},
    {"Where", by_formula, KILN_ONNX_ONLY_CONSTANTS, 3, WHERE},
    {nullptr},
};
