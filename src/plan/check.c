#include "plan/check.h"

#include "plan/internal.h"
#include "plan/stopwatch.h"

#include <math.h>
#include <stdlib.h>

enum { OPERANDS = KILN_MAX_INPUTS + KILN_MAX_OUTPUTS, SAMPLES_FOR_SIZE = 1 << 16 };

/* A few roundings of the type. A convolution's long sums and Winograd's transforms cost more, yet
 * less than TF32 would. A library may give a convolution's sums only in the type of its maps, and
 * a kernel on 16-bit maps may use approximate exponentials. */
float kiln_tolerance(kiln_op_id op, int operand, kiln_dtype maps, kiln_dtype stored)
{
    const bool convolves = kiln_op_of(op)->flops;
    if (convolves && (operand > KILN_MAX_INPUTS || op == KILN_OP_CONV_FILTER_GRAD)) stored = maps;
    if (stored == KILN_BF16) return 0x1p-6f;
    if (stored == KILN_F16 || maps != KILN_F32) return 0x1p-9f;
    return convolves ? 1e-4f : 2e-5f;
}

static kiln_view *operand_of(kiln_call *call, int i)
{
    return i < KILN_MAX_INPUTS ? &call->in[i] : &call->out[i - KILN_MAX_INPUTS];
}

static bool is_written(kiln_call *call, int i)
{
    return kiln_present(operand_of(call, i)) &&
           (i >= KILN_MAX_INPUTS || kiln_op_of(call->op)->changed_inputs >> i & 1);
}

/* Up to the last element only, since a slice's last pitch may reach past its home. */
static size_t span_bytes(const kiln_view *view)
{
    int64_t last = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        last += (view->shape.dims[axis] - 1) * view->strides[axis];
    return (size_t)(last + 1) * kiln_dtype_size(view->dtype);
}

/* The caller frees out->data, also after a failure. */
static kiln_status fetch(kiln_device *device, const kiln_view *view, kiln_view *out,
                         kiln_error *err)
{
    *out = *view;
    out->data = malloc(span_bytes(view));
    if (!out->data) return kiln_out_of_memory(err);
    KILN_TRY(kiln_device_copy(device, out->data, view->data, span_bytes(view), err));
    return kiln_device_finish(device, err);
}

static double element(const kiln_view *view, int64_t item)
{
    const kiln_index at = kiln_unravel(&view->shape, item);
    return kiln_load(view, kiln_offset(view, &at));
}

static double typical_size(const kiln_view *view)
{
    const int64_t count = kiln_count(view), step = count / SAMPLES_FOR_SIZE | 1;
    double squares = 0, seen = 0;
    for (int64_t i = 0; i < count; i += step, seen++) {
        const double value = element(view, i);
        if (isfinite(value)) squares += value * value;
    }
    return sqrt(squares / seen);
}

/* A sum's error follows the size of its terms, which may cancel in it. */
static kiln_status size_of_terms(kiln_device *device, const kiln_call *call, int operand,
                                 double *size, kiln_error *err)
{
    const kiln_view *terms = nullptr;
    bool summed = false;
    if (call->op == KILN_OP_NORM_SUMS || call->op == KILN_OP_NORM_GRAD) {
        terms = &call->in[KILN_NORM_DY];
        summed = call->op == KILN_OP_NORM_SUMS;
    } else if (call->op == KILN_OP_REDUCE) {
        terms = &call->in[0];
        summed = call->attr.reduce.kind == KILN_SUM;
    } else if (call->op == KILN_OP_MOMENTS && operand == KILN_MAX_INPUTS) {
        terms = &call->in[0];
    } else if (call->op == KILN_OP_CONV && operand == KILN_MAX_INPUTS + 1) {
        terms = &call->out[0];
    }
    *size = 0;
    if (!terms) return KILN_OK;
    kiln_view host;
    const kiln_status status = fetch(device, terms, &host, err);
    if (!status) *size = typical_size(&host);
    if (summed) *size *= (double)kiln_count(terms) / (double)kiln_count(&call->out[0]);
    free(host.data);
    return status;
}

/* These branch on values that they compute, so about once in ten million times rounding takes
 * the other branch. */
static int64_t pardons(const kiln_call *call)
{
    const bool norm = call->op == KILN_OP_NORM_SUMS || call->op == KILN_OP_NORM_GRAD;
    if (!norm || call->attr.norm.activation.kind == KILN_LINEAR) return 0;
    return 2 + (call->op == KILN_OP_NORM_GRAD ? kiln_count(&call->in[0]) / 1000000 : 0);
}

static kiln_dtype type_of_maps(const kiln_call *call)
{
    const kiln_dtype in = call->in[0].dtype, out = call->out[0].dtype;
    return kiln_dtype_size(in) == 2 ? in : kiln_dtype_size(out) == 2 ? out : KILN_F32;
}

/* The error that is allowed however small a value is. */
static double least_slack(const kiln_call *call, kiln_dtype stored)
{
    /* A float32 position in a photograph is rounded by up to 2^-14 of a pixel along each axis, and
     * the next pixel may differ by the whole range, which the exposure then stretches. */
    if (call->op == KILN_OP_AUGMENT_PAINT) return 0x1p-12;
    return stored == KILN_F16 ? 0x1p-24 : 0x1p-126;
}

static void compare(const kiln_view *got, const kiln_view *expected, double tolerance, double terms,
                    double slack, kiln_kernel_check *verdict)
{
    const double size = fmax(terms, typical_size(expected));
    for (int64_t i = 0, count = kiln_count(got); i < count; i++) {
        const double a = element(got, i), b = element(expected, i);
        if (a == b || (isnan(a) && isnan(b))) continue;
        const double error = fabs(a - b) / (tolerance * (size + fabs(b)) + slack);
        verdict->error = isnan(error) ? INFINITY : fmax(verdict->error, error);
        verdict->wrong += !(error <= 1);
    }
}

static kiln_status judge(kiln_device *device, kiln_call *call, kiln_call *reference, int operand,
                         kiln_kernel_check *verdict, kiln_error *err)
{
    kiln_view got = {}, expected = {};
    double terms = 0;
    kiln_status status = fetch(device, operand_of(call, operand), &got, err);
    if (!status) status = fetch(device, operand_of(reference, operand), &expected, err);
    if (!status) status = size_of_terms(device, call, operand, &terms, err);
    const bool exact = got.dtype == KILN_U8 || got.dtype == KILN_I32 || got.dtype == KILN_I64;
    const double tolerance = kiln_tolerance(call->op, operand, type_of_maps(call), got.dtype);
    if (!status)
        compare(&got, &expected, exact ? 0 : tolerance, terms, least_slack(call, got.dtype),
                verdict);
    free(got.data);
    free(expected.data);
    return status;
}

/* The reference writes to copies, so whatever neither of the two writes stays equal. */
static kiln_status run_reference(kiln_device *device, kiln_launch *reference, kiln_buffer *copies,
                                 kiln_error *err)
{
    for (int i = 0; i < OPERANDS; i++) {
        if (!is_written(&reference->call, i)) continue;
        kiln_view *view = operand_of(&reference->call, i);
        KILN_TRY(kiln_buffer_create(device, KILN_DEVICE_MEMORY, span_bytes(view), &copies[i], err));
        KILN_TRY(kiln_device_copy(device, copies[i].data, view->data, span_bytes(view), err));
        view->data = copies[i].data;
    }
    return kiln_invoke(device, reference->tactic.kernel->run, reference, err);
}

static kiln_status check_launch(kiln_device *device, kiln_launch launch, kiln_kernel_check *verdict,
                                kiln_error *err)
{
    launch.lane = 0;
    launch.packed_early = false;
    kiln_offers offers;
    kiln_device_offers(device, &launch.call, &offers);
    kiln_launch reference = launch;
    reference.tactic = offers.tactics[offers.count - 1];
    const bool differs = reference.tactic.kernel != launch.tactic.kernel;

    kiln_buffer copies[OPERANDS] = {{}};
    kiln_status status = differs ? run_reference(device, &reference, copies, err) : KILN_OK;
    if (!status) status = kiln_invoke(device, launch.tactic.kernel->pack, &launch, err);
    if (!status) status = kiln_invoke(device, launch.tactic.kernel->run, &launch, err);
    for (int i = 0; i < OPERANDS && differs && !status; i++)
        if (is_written(&launch.call, i))
            status = judge(device, &launch.call, &reference.call, i, verdict, err);
    for (int i = 0; i < OPERANDS; i++)
        kiln_buffer_release(&copies[i]);
    verdict->passed = !status && verdict->wrong <= pardons(&launch.call);
    return status;
}

kiln_status kiln_plan_check(kiln_plan *plan, kiln_timing *out, kiln_error *err)
{
    kiln_kernel_check *checks =
        reallocarray(out->checks, out->check_count + plan->steps.count + 1, sizeof *checks);
    if (!checks) return kiln_out_of_memory(err);
    out->checks = checks;
    for (size_t s = 0; s < plan->steps.count; s++) {
        const kiln_step *step = &plan->steps.items[s];
        kiln_kernel_check *verdict = &checks[out->check_count++];
        *verdict = (kiln_kernel_check){kiln_label_launch(&step->launch, step->node->layer)};
        KILN_TRY(check_launch(plan->device, step->launch, verdict, err));
    }
    return kiln_device_finish(plan->device, err);
}
