#include "train/delivery.h"

#include <limits.h>
#include <stdlib.h>

void kiln_deliver(kiln_delivery *d, kiln_value value, void *address)
{
    kiln_graph_output(&d->g, kiln_keep_wide(&d->g, value));
    if (!KILN_PUSH(d->addresses, address))
        kiln_graph_fail(&d->g, KILN_NO_MEMORY, "out of host memory");
}

void kiln_deliver_gradients(kiln_delivery *d, const kiln_params *params, const kiln_gradient *seeds,
                            int seed_count, float *gradients)
{
    const int count = (int)params->list.count;
    kiln_gradient *wanted = calloc(count + 1, sizeof *wanted);
    if (!wanted) {
        kiln_graph_fail(&d->g, KILN_NO_MEMORY, "out of host memory");
        return;
    }
    for (int i = 0; i < count; i++) {
        const kiln_param *p = &params->list.items[i];
        if (p->role <= KILN_PARAM_OFFSET && p->frozen_until != INT_MAX)
            wanted[i].value = kiln_graph_parameter(&d->g, i, p->shape);
    }
    kiln_differentiate(&d->g, seeds, seed_count, wanted, count);
    for (int i = 0; i < count; i++)
        if (wanted[i].gradient)
            kiln_deliver(d, wanted[i].gradient, gradients + params->list.items[i].offset);
    free(wanted);
}

kiln_status kiln_delivery_plan(const kiln_delivery *d, kiln_params *params, kiln_device *device,
                               const kiln_plan_options *options, kiln_plan **out, kiln_error *err)
{
    KILN_TRY(kiln_plan_create(&d->g, params, device, options, out, err));
    for (size_t i = 0; i < d->addresses.count; i++)
        kiln_plan_bind_output(*out, (int)i, d->addresses.items[i]);
    return KILN_OK;
}

void kiln_delivery_release(kiln_delivery *d)
{
    kiln_graph_release(&d->g);
    free(d->addresses.items);
}
