#include "train/job.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Slurm's is last, as mpirun may run inside a step. SLURM_NTASKS is not here: a batch script has it
 * too, and a command in that script is one process. */
static int launched_processes(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (int i = 0; i < KILN_LENGTH(names); i++) {
        const char *text = getenv(names[i]);
        const long count = text ? strtol(text, nullptr, 10) : 0;
        if (count > 0) return (int)KILN_MIN(count, INT_MAX);
    }
    return 1;
}

static kiln_status read_transport(kiln_transport *out, kiln_error *err)
{
    static const char *const names[] = {[KILN_OVER_FASTEST] = "auto",
                                        [KILN_OVER_MPI] = "mpi",
                                        [KILN_OVER_NCCL] = "nccl",
                                        [KILN_OVER_NOTHING] = "none"};
    const char *text = getenv("KILN_COLLECTIVE");
    for (*out = 0; (int)*out < KILN_LENGTH(names); ++*out)
        if (!text || !*text || strcmp(text, names[*out]) == 0) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "KILN_COLLECTIVE is \"%s\"; use auto, mpi, nccl or none",
                     text);
}

/* The module stays loaded, and is global, as MPI's own plug-ins need its symbols. */
static kiln_status load_mpi(kiln_job *job, kiln_error *err)
{
    void *module = dlopen("libkiln_mpi.so", RTLD_NOW | RTLD_GLOBAL);
    kiln_mpi_entry *entry = module ? (kiln_mpi_entry *)dlsym(module, "kiln_mpi_module") : nullptr;
    if (entry && entry()->interface == KILN_MPI_INTERFACE) {
        job->mpi = entry();
        return KILN_OK;
    }
    return kiln_fail(err, KILN_UNSUPPORTED,
                     "this is one of %d processes, which need MPI to train together (%s); build "
                     "Kiln with MPI installed, or set KILN_COLLECTIVE=none if each has its own run",
                     job->processes,
                     entry ? "libkiln_mpi.so is from another version of Kiln" : dlerror());
}

kiln_status kiln_find_job(kiln_job *out, kiln_error *err)
{
    *out = (kiln_job){launched_processes()};
    KILN_TRY(read_transport(&out->transport, err));
    if (out->transport == KILN_OVER_NOTHING) out->processes = 1;
    return out->processes > 1 ? load_mpi(out, err) : KILN_OK;
}
