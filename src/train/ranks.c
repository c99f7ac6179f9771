/* Ranks meet before every exchange to say whether they have failed. One that has goes to a single
 * meeting, so wherever the others are, they learn of it at their next, and none waits for ever. */
#include "train/ranks.h"

#include "base/cores.h"
#include "base/text.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct failure {
    kiln_status status;
    kiln_error error;
} failure;

/* Where a rank runs. */
typedef struct place {
    char machine[HOST_NAME_MAX + 1];
    cpu_set_t cores;
    kiln_device_identity device;
} place;

struct kiln_ranks {
    kiln_job job;
    kiln_mpi_world *world; /* NULL for one process */
    int rank;
    failure failed;
    bool cut_off; /* the others cannot be told of the failure */
    place places[];
};

int kiln_rank(const kiln_ranks *ranks)
{
    return ranks ? ranks->rank : 0;
}

int kiln_rank_count(const kiln_ranks *ranks)
{
    return ranks ? ranks->job.processes : 1;
}

kiln_transport kiln_ranks_transport(const kiln_ranks *ranks)
{
    return ranks ? ranks->job.transport : KILN_OVER_NOTHING;
}

kiln_portion kiln_portion_of(const kiln_ranks *ranks, int total)
{
    const int64_t rank = kiln_rank(ranks), count = kiln_rank_count(ranks);
    const int first = (int)(total * rank / count);
    return (kiln_portion){first, (int)(total * (rank + 1) / count) - first};
}

static bool is_alone(const kiln_ranks *ranks)
{
    return !ranks || !ranks->world;
}

static kiln_status failure_of(const kiln_ranks *ranks, kiln_error *err)
{
    if (ranks->failed.status && err) *err = ranks->failed.error;
    return ranks->failed.status;
}

static kiln_status status_of(kiln_ranks *ranks, int code, kiln_error *err)
{
    if (!code) return KILN_OK;
    char cause[256];
    ranks->job.mpi->explain(code, cause, sizeof cause);
    ranks->cut_off = true;
    ranks->failed.status = kiln_fail(&ranks->failed.error, KILN_IO, "MPI failed: %s", cause);
    return failure_of(ranks, err);
}

kiln_status kiln_ranks_settle(kiln_ranks *ranks, kiln_status status, kiln_error *err)
{
    if (is_alone(ranks)) return status;
    KILN_TRY(failure_of(ranks, err));
    failure news = {status, status && err ? *err : (kiln_error){"it failed"}};
    if (status && ranks->rank) kiln_error_prefix(&news.error, "rank %d: ", ranks->rank);
    ranks->cut_off = status == KILN_DEVICE_ERROR;
    if (!ranks->cut_off) {
        const kiln_mpi *mpi = ranks->job.mpi;
        int from_end = status ? ranks->job.processes - ranks->rank : 0;
        KILN_TRY(status_of(ranks, mpi->merge(ranks->world, KILN_MOST_OF_INTS, &from_end, 1), err));
        if (!from_end) return KILN_OK;
        const int from = ranks->job.processes - from_end;
        KILN_TRY(status_of(ranks, mpi->spread(ranks->world, from, &news, sizeof news), err));
    }
    ranks->failed = news;
    return failure_of(ranks, err);
}

kiln_status kiln_ranks_merge(kiln_ranks *ranks, kiln_merge how, void *values, size_t count,
                             kiln_error *err)
{
    if (is_alone(ranks)) return KILN_OK;
    KILN_TRY(kiln_ranks_settle(ranks, KILN_OK, err));
    return status_of(ranks, ranks->job.mpi->merge(ranks->world, how, values, count), err);
}

kiln_status kiln_ranks_spread(kiln_ranks *ranks, void *data, size_t bytes, kiln_error *err)
{
    if (is_alone(ranks)) return KILN_OK;
    KILN_TRY(kiln_ranks_settle(ranks, KILN_OK, err));
    return status_of(ranks, ranks->job.mpi->spread(ranks->world, 0, data, bytes), err);
}

kiln_status kiln_ranks_spread_params(kiln_ranks *ranks, kiln_params *params, kiln_error *err)
{
    if (is_alone(ranks)) return KILN_OK;
    KILN_TRY(kiln_ranks_agree(ranks, err, "a model of %zu %s parameters", params->floats,
                              kiln_dtype_name(params->dtype)));
    KILN_TRY(kiln_params_fetch(params, err));
    KILN_TRY(kiln_ranks_spread(ranks, params->host, params->floats * sizeof(float), err));
    kiln_params_changed(params, nullptr);
    return KILN_OK;
}

kiln_status kiln_ranks_agree(kiln_ranks *ranks, kiln_error *err, const char *format, ...)
{
    char own[PATH_MAX] = "", first[PATH_MAX];
    va_list args;
    va_start(args, format);
    kiln_vformat(own, sizeof own, format, args);
    va_end(args);
    memcpy(first, own, sizeof first);
    KILN_TRY(kiln_ranks_spread(ranks, first, sizeof first, err));
    kiln_status status = KILN_OK;
    if (strcmp(own, first) != 0)
        status = kiln_fail(err, KILN_INVALID,
                           "it has %.400s, but rank 0 has %.400s; ranks train one model together, "
                           "unless KILN_COLLECTIVE=none",
                           own, first);
    return kiln_ranks_settle(ranks, status, err);
}

static kiln_status exchange_places(kiln_ranks *ranks, kiln_error *err)
{
    KILN_TRY(kiln_ranks_settle(ranks, KILN_OK, err));
    return status_of(ranks, ranks->job.mpi->collect(ranks->world, ranks->places, sizeof(place)),
                     err);
}

static kiln_status connect_ranks(kiln_ranks *ranks, kiln_error *err)
{
    int connected;
    KILN_TRY(status_of(ranks, ranks->job.mpi->join(&ranks->world, &ranks->rank, &connected), err));
    if (connected != ranks->job.processes) {
        ranks->failed.status = kiln_fail(
            &ranks->failed.error, KILN_UNSUPPORTED,
            "the launcher started %d processes, but MPI connects %d; use the mpirun of the MPI "
            "that Kiln was built with, or srun --mpi=pmix",
            ranks->job.processes, connected);
        return failure_of(ranks, err);
    }
    place *own = &ranks->places[ranks->rank];
    gethostname(own->machine, sizeof own->machine - 1);
    sched_getaffinity(0, sizeof own->cores, &own->cores);
    return exchange_places(ranks, err);
}

kiln_status kiln_ranks_join(kiln_ranks **out, kiln_error *err)
{
    *out = nullptr;
    kiln_job job;
    KILN_TRY(kiln_find_job(&job, err));
    if (!job.mpi && job.transport != KILN_OVER_NCCL) return KILN_OK;
    kiln_ranks *ranks = calloc(1, sizeof *ranks + job.processes * sizeof(place));
    if (!ranks) return kiln_out_of_memory(err);
    ranks->job = job;
    const kiln_status status = job.mpi ? connect_ranks(ranks, err) : KILN_OK;
    if (status)
        kiln_ranks_leave(ranks);
    else
        *out = ranks;
    return status;
}

bool kiln_ranks_cut_off(const kiln_ranks *ranks)
{
    return ranks && ranks->cut_off;
}

void kiln_ranks_leave(kiln_ranks *ranks)
{
    if (!is_alone(ranks)) {
        kiln_ranks_settle(ranks, KILN_INVALID, &(kiln_error){"it ended before the others"});
        (ranks->cut_off ? ranks->job.mpi->end_job : ranks->job.mpi->leave)(ranks->world);
    }
    free(ranks);
}

static bool is_neighbour(const kiln_ranks *ranks, int other)
{
    return strcmp(ranks->places[other].machine, ranks->places[ranks->rank].machine) == 0;
}

kiln_status kiln_ranks_open_device(kiln_ranks *ranks, const char *id, int threads,
                                   kiln_device **out, kiln_error *err)
{
    if (is_alone(ranks)) return kiln_device_open(id, threads, out, err);
    int turn = 0, sharers = 1;
    for (int other = 0; other < ranks->job.processes; other++) {
        if (other == ranks->rank || !is_neighbour(ranks, other)) continue;
        turn += other < ranks->rank;
        sharers += CPU_EQUAL(&ranks->places[other].cores, &ranks->places[ranks->rank].cores);
    }
    if (!threads) threads = KILN_MAX(kiln_usable_cores() / sharers, 1);
    kiln_status status = kiln_device_open_in_turn(id, turn, threads, out, err);
    status = kiln_ranks_settle(ranks, status, err);
    if (status) {
        kiln_device_free(*out);
        *out = nullptr;
    }
    return status;
}

kiln_status kiln_ranks_crowd(kiln_ranks *ranks, kiln_device *device, kiln_crowd *out,
                             kiln_error *err)
{
    *out = (kiln_crowd){1, 1};
    if (is_alone(ranks)) return KILN_OK;
    const kiln_collective *collective = device->backend->collective;
    kiln_device_identity *own = &ranks->places[ranks->rank].device;
    if (collective) KILN_TRY(collective->identify(device->context, own, err));
    KILN_TRY(exchange_places(ranks, err));
    for (int other = 0; other < ranks->job.processes; other++) {
        if (other == ranks->rank) continue;
        out->machine += is_neighbour(ranks, other);
        out->device += collective ? memcmp(&ranks->places[other].device, own, sizeof *own) == 0
                                  : is_neighbour(ranks, other);
    }
    return KILN_OK;
}
