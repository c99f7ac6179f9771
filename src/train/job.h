/* What the environment says about the job that this process is part of. */
#pragma once

#include "backend/mpi/module.h"
#include "base/error.h"

/* The values of KILN_COLLECTIVE. */
typedef enum kiln_transport {
    KILN_OVER_FASTEST,
    KILN_OVER_MPI,
    KILN_OVER_NCCL,
    KILN_OVER_NOTHING,
} kiln_transport;

typedef struct kiln_job {
    int processes;
    kiln_transport transport;
    const kiln_mpi *mpi; /* NULL for one process */
} kiln_job;

/* Loads the MPI module if there are several processes. */
kiln_status kiln_find_job(kiln_job *out, kiln_error *err);
