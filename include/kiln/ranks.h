/* The processes of one training job, as mpirun or srun started them. docs/training.md has more.
 *
 * NULL stands for a process that is alone, and every call accepts it. All ranks must make the same
 * calls that take a kiln_ranks, in the same order and from the thread that joined. When such a call
 * fails on one rank it fails on all, with that rank's message, and so do all later ones. */
#ifndef KILN_RANKS_H
#define KILN_RANKS_H

#include <kiln/device.h>

typedef struct kiln_ranks kiln_ranks;

/* Starts MPI, unless the program has, if a launcher's variables show several processes. Otherwise
 * *out is NULL and nothing is loaded. A process can join once.
 *   KILN_UNSUPPORTED  there are several processes, but no MPI that connects them */
KILN_API kiln_status kiln_ranks_join(kiln_ranks **out, kiln_error *err);

/* Waits for the other ranks; any that are still at work fail. After a KILN_DEVICE_ERROR they may be
 * waiting on this rank's GPU, so then it has the launcher end the job and does not return. */
KILN_API void kiln_ranks_leave(kiln_ranks *ranks);

/* Whether it has come to that. The other ranks then do not know this rank's message. */
KILN_API bool kiln_ranks_cut_off(const kiln_ranks *ranks);

KILN_API int kiln_rank(const kiln_ranks *ranks); /* from 0 */
KILN_API int kiln_rank_count(const kiln_ranks *ranks);

/* As kiln_device_open(), but "auto" and "cuda" deal out a machine's GPUs to its ranks in turn, and
 * 0 threads divides cores that ranks share among them. */
KILN_API kiln_status kiln_ranks_open_device(kiln_ranks *ranks, const char *id, int threads,
                                            kiln_device **out, kiln_error *err);

/* Takes the outcome of each rank's own work, with its message in `err`, and gives all ranks the
 * failure of the lowest that had one. */
KILN_API kiln_status kiln_ranks_settle(kiln_ranks *ranks, kiln_status status, kiln_error *err);

#endif
