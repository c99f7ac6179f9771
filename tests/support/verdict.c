#include "support/verdict.h"

#include "base/text.h"
#include "plan/check.h"

enum { MOST_FINDINGS = 6, UNWRITTEN_WORD = TEST_UNWRITTEN * 0x01010101 };

void test_find(test_findings *f, const char *format, ...)
{
    if (f->count++ >= MOST_FINDINGS) return;
    va_list args;
    va_start(args, format);
    f->used += kiln_vformat(f->text + f->used, sizeof f->text - f->used, format, args);
    va_end(args);
}

static bool is_unwritten(float expected)
{
    return kiln_bits_of_float(expected) == UNWRITTEN_WORD;
}

bool test_exceeds_f16(const kiln_view *expected)
{
    for (int64_t i = 0, count = kiln_count(expected); i < count; i++)
        if (fabs(kiln_load(expected, i)) > KILN_LARGEST_F16) return true;
    return false;
}

/* The size of the terms behind a result, which may have cancelled in it. */
static float typical_size(const kiln_view *expected)
{
    const float *values = expected->data;
    const int64_t count = kiln_count(expected), step = count / 4096 | 1;
    double sum = 0, seen = 0;
    for (int64_t i = 0; i < count; i += step, seen++)
        if (!is_unwritten(values[i]) && isfinite(values[i])) sum += fabsf(values[i]);
    return fmaxf((float)(sum / seen), 1);
}

static void find_element(test_findings *findings, const kiln_shape *shape, int64_t item, double got,
                         double expected)
{
    kiln_shape at = *shape;
    if (findings->count < MOST_FINDINGS)
        memcpy(at.dims, kiln_unravel(shape, item).at, sizeof at.dims);
    test_find(findings, "    at %s of %s: %.7g, not %.7g\n", kiln_shape_print(&at).text,
              kiln_shape_print(shape).text, got, expected);
}

/* Scenes and labels are structures, whose small integers look like subnormal floats. */
static void compare_words(const kiln_view *got, const kiln_view *expected, test_findings *findings)
{
    const float *a = got->data, *b = expected->data;
    for (size_t i = 0; i < kiln_view_bytes(expected) / sizeof *a; i++)
        if (kiln_bits_of_float(a[i]) != kiln_bits_of_float(b[i]) && !is_unwritten(b[i]) &&
            !((isnormal(a[i]) || isnormal(b[i])) &&
              fabsf(a[i] - b[i]) <= 2e-5f * (1 + fabsf(b[i]))))
            test_find(findings, "    word %zu: %.7g, not %.7g\n", i, a[i], b[i]);
}

/* Maps are runs of channels with gaps between; other tensors are one run. */
static int64_t run_length(const kiln_view *view)
{
    return view->shape.rank == 4 ? view->shape.dims[1] : kiln_count(view);
}

static void compare(const kiln_view *got, const kiln_view *expected, float allowed,
                    test_findings *findings)
{
    const bool real = expected->dtype == KILN_F32;
    const double slack = real ? allowed * typical_size(expected) : 0, share = real ? allowed : 0;
    const int64_t length = run_length(got), count = kiln_count(got);
    for (int64_t item = 0, start = 0; item < count; start += got->strides[3])
        for (int64_t c = 0; c < length; c++, item++) {
            const double a = kiln_load(got, start + c), b = kiln_load(expected, item);
            if (fabs(a - b) <= slack + share * fabs(b) || a == b || is_unwritten((float)b))
                continue;
            if (got->dtype != KILN_F16 || fabs(b) <= KILN_LARGEST_F16)
                find_element(findings, &got->shape, item, a, b);
        }
}

static void check_surroundings(const test_home *home, test_findings *findings)
{
    const kiln_view *view = &home->view;
    const int64_t size = (int64_t)kiln_dtype_size(view->dtype), length = run_length(view);
    uint8_t *first = view->data;
    for (int64_t run = 0, runs = kiln_count(view) / length; run < runs; run++)
        memset(first + run * view->strides[3] * size, TEST_UNWRITTEN,
               size * KILN_MAX(length, home->writable_channels));
    if (home->start[0] == TEST_UNWRITTEN &&
        memcmp(home->start, home->start + 1, home->bytes - 1) == 0)
        return;
    const uint8_t *stray = home->start;
    while (*stray == TEST_UNWRITTEN)
        stray++;
    test_find(findings, "    wrote outside %s, at element %lld from its start\n",
              KILN_SHAPE_TEXT(*view), (long long)((stray - first) / size));
}

void test_judge(const test_call *call, int operand, kiln_dtype maps, const test_home *home,
                test_findings *findings)
{
    const kiln_view *expected = &call->expected[operand];
    if (call->node.op == KILN_OP_AUGMENT_DRAW)
        compare_words(&home->view, expected, findings);
    else
        compare(&home->view, expected,
                kiln_tolerance(call->node.op, operand, maps, home->view.dtype), findings);
    check_surroundings(home, findings);
}

static void describe_views(const char *side, const kiln_view *views, int count)
{
    for (int i = 0; i < count; i++) {
        kiln_shape strides = views[i].shape;
        memcpy(strides.dims, views[i].strides, sizeof strides.dims);
        if (kiln_present(&views[i]))
            printf("  %s[%d] %s %s, strides %s, %d bytes past alignment\n", side, i,
                   kiln_dtype_name(views[i].dtype), KILN_SHAPE_TEXT(views[i]),
                   kiln_shape_print(&strides).text, (int)((uintptr_t)views[i].data % 256));
    }
}

static void describe_window(const kiln_window *w)
{
    printf("  window %dx%d, stride %dx%d, dilation %dx%d, pads %dx%d before and %dx%d after\n",
           w->size[0], w->size[1], w->stride[0], w->stride[1], w->dilation[0], w->dilation[1],
           w->pad_before[0], w->pad_before[1], w->pad_after[0], w->pad_after[1]);
}

void test_describe_call(const kiln_call *call)
{
    const kiln_attr *a = &call->attr;
    describe_views("in", call->in, KILN_MAX_INPUTS);
    describe_views("out", call->out, KILN_MAX_OUTPUTS);
    if (kiln_op_of(call->op)->flops && call->op != KILN_OP_MATMUL) {
        describe_window(&a->conv.window);
        printf("  %d groups, activation %d, after %d\n", a->conv.groups, a->conv.activation.kind,
               a->conv.after.kind);
    } else if (call->op == KILN_OP_POOL || call->op == KILN_OP_POOL_GRAD) {
        describe_window(&a->pool.window);
        printf("  reduction %d\n", a->pool.kind);
    } else {
        printf("  the attributes start with the words %d and %d\n", a->order[0], a->order[1]);
    }
}
