/* Compares and prints tensors, on the host. */
#include "runtime/tensor.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>

/* An axis that is longer than both its ends and one more element is cut to its ends. */
enum { END_LENGTH = 3 };

static kiln_comparison compare(const double *got, const double *expected, int64_t count,
                               double relative, double absolute)
{
    kiln_comparison result = {.first_mismatch = -1};
    for (int64_t i = 0; i < count; i++) {
        if (got[i] == expected[i] || (isnan(got[i]) && isnan(expected[i]))) continue;
        const double gap = fabs(got[i] - expected[i]);
        result.largest_difference = fmax(result.largest_difference, isnan(gap) ? INFINITY : gap);
        if (isfinite(gap) && gap <= absolute + relative * fabs(expected[i])) continue;
        if (!result.mismatches++) result.first_mismatch = i;
    }
    return result;
}

kiln_status kiln_tensor_compare(const kiln_tensor *tensor, const kiln_tensor *expected,
                                double relative, double absolute, kiln_comparison *out,
                                kiln_error *err)
{
    KILN_TRY(kiln_check_same_shape(tensor, expected, err));
    kiln_view a, b = {};
    kiln_status status = kiln_tensor_fetch(tensor, KILN_F64, &a, err);
    if (!status) status = kiln_tensor_fetch(expected, KILN_F64, &b, err);
    if (!status) *out = compare(a.data, b.data, kiln_count(&a), relative, absolute);
    free(a.data);
    free(b.data);
    return status;
}

static void print_axis(const kiln_view *view, int axis, int64_t offset, FILE *stream)
{
    if (axis == view->shape.rank) {
        char text[32];
        kiln_format(text, sizeof text, kiln_is_whole(view->dtype) ? "%.0f" : "%.6g",
                    kiln_load(view, offset));
        fputs(text, stream);
        return;
    }
    const int64_t length = view->shape.dims[axis];
    fputc('[', stream);
    for (int64_t i = 0; i < length; i++) {
        if (i && axis + 1 == view->shape.rank)
            fputs(", ", stream);
        else if (i)
            fprintf(stream, ",\n%*s", axis + 1, "");
        if (i == END_LENGTH && length > 2 * END_LENGTH + 1) {
            fputs("...", stream);
            i = length - END_LENGTH - 1;
        } else {
            print_axis(view, axis + 1, offset + i * view->strides[axis], stream);
        }
    }
    fputc(']', stream);
}

kiln_status kiln_tensor_print(const kiln_tensor *tensor, FILE *stream, kiln_error *err)
{
    kiln_view host;
    kiln_status status = kiln_tensor_fetch(tensor, tensor->view.dtype, &host, err);
    if (!status) {
        fprintf(stream, "%s %s\n", kiln_dtype_name(host.dtype), kiln_shape_print(&host.shape).text);
        print_axis(&host, 0, 0, stream);
        if (fputc('\n', stream) == EOF || ferror(stream))
            status = kiln_fail_errno(err, "print", "the tensor");
    }
    free(host.data);
    return status;
}
