#include "bench/measurement.h"

#include <math.h>

const char *work_name(work_kind work)
{
    static const char *const names[] = {"inference", "a training step", "forward",
                                        "forward and backward"};
    return names[work];
}

double images_per_second(const measurement *m)
{
    return 1000 * (double)m->timing.input.dims[0] / m->timing.ms;
}

double kernels_ms(const measurement *m)
{
    double ms = 0;
    for (int i = 0; i < m->timing.kernel_count; i++)
        ms += m->timing.kernels[i].ms;
    return ms;
}

int failed_checks(const measurement *m)
{
    int failed = 0;
    for (int i = 0; i < m->timing.check_count; i++)
        failed += !m->timing.checks[i].passed;
    return failed;
}

bool is_compute_bound(const measurement *m, const kiln_kernel_time *kernel)
{
    return kernel->flops / m->roofline.flops_per_second >
           kernel->bytes / m->roofline.bytes_per_second;
}

double roofline_share(const measurement *m, const kiln_kernel_time *kernel)
{
    const double seconds = fmax(kernel->flops / m->roofline.flops_per_second,
                                kernel->bytes / m->roofline.bytes_per_second);
    return 1000 * seconds / kernel->ms;
}
