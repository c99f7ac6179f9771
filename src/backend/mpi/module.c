/* Needs nothing else of Kiln, so that a cluster's own mpicc can build it in one line. */
#include "module.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* MPI counts in ints. */
enum { MOST_AT_ONCE = 1 << 27 };

struct kiln_mpi_world {
    MPI_Comm comm; /* a copy, so that a program's own messages never meet Kiln's */
    int started_before;
};

static int join(kiln_mpi_world **out, int *rank, int *count)
{
    int ended, threading;
    MPI_Finalized(&ended);
    if (ended) return MPI_ERR_OTHER;
    kiln_mpi_world *world = calloc(1, sizeof *world);
    if (!world) return MPI_ERR_NO_MEM;
    int code = MPI_Initialized(&world->started_before);
    if (!code && !world->started_before)
        code = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
    if (!code) code = MPI_Comm_dup(MPI_COMM_WORLD, &world->comm);
    if (!code) code = MPI_Comm_set_errhandler(world->comm, MPI_ERRORS_RETURN);
    if (!code) code = MPI_Comm_rank(world->comm, rank);
    if (!code) code = MPI_Comm_size(world->comm, count);
    if (code)
        free(world);
    else
        *out = world;
    return code;
}

static void leave(kiln_mpi_world *world)
{
    MPI_Comm_free(&world->comm);
    if (!world->started_before) MPI_Finalize();
    free(world);
}

static void end_job(kiln_mpi_world *world)
{
    MPI_Abort(world->comm, EXIT_FAILURE);
}

static int piece(size_t left)
{
    return left < MOST_AT_ONCE ? (int)left : MOST_AT_ONCE;
}

static int merge(kiln_mpi_world *world, kiln_merge how, void *values, size_t count)
{
    MPI_Datatype type = how == KILN_SUM_FLOATS    ? MPI_FLOAT
                        : how == KILN_SUM_DOUBLES ? MPI_DOUBLE
                                                  : MPI_INT;
    int size, code = MPI_Type_size(type, &size);
    for (size_t done = 0; done < count && !code; done += MOST_AT_ONCE)
        code = MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * size, piece(count - done), type,
                             how == KILN_MOST_OF_INTS ? MPI_MAX : MPI_SUM, world->comm);
    return code;
}

static int spread(kiln_mpi_world *world, int from, void *data, size_t bytes)
{
    int code = MPI_SUCCESS;
    for (size_t done = 0; done < bytes && !code; done += MOST_AT_ONCE)
        code = MPI_Bcast((char *)data + done, piece(bytes - done), MPI_BYTE, from, world->comm);
    return code;
}

static int collect(kiln_mpi_world *world, void *all, int bytes)
{
    return MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, all, bytes, MPI_BYTE, world->comm);
}

static void explain(int code, char *text, size_t size)
{
    char words[MPI_MAX_ERROR_STRING] = "it cannot be started again once it has ended";
    int ended, length;
    MPI_Finalized(&ended);
    if (!ended) MPI_Error_string(code, words, &length);
    snprintf(text, size, "%s", words);
}

__attribute__((visibility("default"))) const kiln_mpi *kiln_mpi_module(void)
{
    static const kiln_mpi mpi = {
        KILN_MPI_INTERFACE, join, leave, end_job, merge, spread, collect, explain};
    return &mpi;
}
