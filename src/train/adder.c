#include "train/adder.h"

static const kiln_collective *collective_of(const kiln_adder *adder)
{
    return adder->values->device->backend->collective;
}

static void close_link(kiln_adder *adder)
{
    if (adder->link) collective_of(adder)->close(adder->link);
    adder->link = nullptr;
}

/* Leaves no link, and gives the reason, unless every rank has one. */
static kiln_status open_link(kiln_adder *adder, kiln_error *why_not, kiln_error *err)
{
    kiln_device *device = adder->values->device;
    kiln_crowd crowd;
    KILN_TRY(kiln_ranks_crowd(adder->ranks, device, &crowd, err));
    kiln_error_set(why_not, "another rank shares its GPU or has no NCCL");
    if (!collective_of(adder))
        kiln_error_set(why_not, "the device is not a GPU");
    else if (crowd.device > 1)
        kiln_error_set(why_not, "%d ranks share one GPU", crowd.device);
    else
        collective_of(adder)->open(device->context, &adder->link, why_not);
    int lacking = !adder->link;
    KILN_TRY(kiln_ranks_merge(adder->ranks, KILN_MOST_OF_INTS, &lacking, 1, err));
    if (lacking) close_link(adder);
    return KILN_OK;
}

static kiln_status join_link(kiln_adder *adder, kiln_error *err)
{
    const kiln_collective *collective = collective_of(adder);
    const int rank = kiln_rank(adder->ranks);
    kiln_invitation invitation = {};
    if (rank == 0) KILN_TRY(collective->invite(adder->link, &invitation, err));
    KILN_TRY(kiln_ranks_spread(adder->ranks, &invitation, sizeof invitation, err));
    return collective->join(adder->link, &invitation, rank, kiln_rank_count(adder->ranks), err);
}

kiln_status kiln_adder_init(kiln_adder *adder, kiln_ranks *ranks, const kiln_buffer *values,
                            kiln_dtype dtype, const kiln_notices *notices, kiln_error *err)
{
    *adder = (kiln_adder){ranks, values, dtype};
    if (!ranks) return KILN_OK;
    const kiln_transport transport = kiln_ranks_transport(ranks);
    const bool on_host = values->device->backend->is_host;
    KILN_TRY(kiln_ranks_agree(ranks, err, "a %s and KILN_COLLECTIVE's choice %d",
                              on_host ? "CPU" : "GPU", transport));
    kiln_error why_not = {"KILN_COLLECTIVE is mpi"};
    if (transport != KILN_OVER_MPI) KILN_TRY(open_link(adder, &why_not, err));
    if (!adder->link && transport == KILN_OVER_NCCL)
        return kiln_fail(err, KILN_UNSUPPORTED, "KILN_COLLECTIVE is nccl, but %s", why_not.message);

    const bool stages = !adder->link && !on_host;
    kiln_notify(notices, "each step adds up %.3g MB of gradients over %s%s%s",
                (double)values->bytes / 1e6, adder->link ? "NCCL" : "MPI", stages ? ", as " : "",
                stages ? why_not.message : "");
    if (stages)
        return kiln_buffer_create(values->device, KILN_PINNED_MEMORY, values->bytes, &adder->staged,
                                  err);
    return adder->link ? join_link(adder, err) : KILN_OK;
}

void kiln_adder_release(kiln_adder *adder)
{
    if (adder->link && !kiln_ranks_cut_off(adder->ranks))
        kiln_device_finish(adder->values->device, nullptr);
    close_link(adder);
    kiln_buffer_release(&adder->staged);
}

kiln_status kiln_adder_run(kiln_adder *adder, kiln_error *err)
{
    if (!adder->ranks) return KILN_OK;
    const kiln_buffer *values = adder->values;
    const size_t count = values->bytes / kiln_dtype_size(adder->dtype);
    if (adder->link) {
        /* A GPU would wait for ever for a rank that has failed. */
        KILN_TRY(kiln_ranks_settle(adder->ranks, KILN_OK, err));
        return collective_of(adder)->sum(adder->link, adder->dtype, values->data, count, err);
    }
    void *on_host = adder->staged.data ? adder->staged.data : values->data;
    KILN_TRY(kiln_device_copy(values->device, on_host, values->data, values->bytes, err));
    KILN_TRY(kiln_device_finish(values->device, err));
    KILN_TRY(kiln_ranks_merge(adder->ranks,
                              adder->dtype == KILN_F64 ? KILN_SUM_DOUBLES : KILN_SUM_FLOATS,
                              on_host, count, err));
    return kiln_device_copy(values->device, values->data, on_host, values->bytes, err);
}
