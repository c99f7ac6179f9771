/* What libkiln_mpi.so provides. MPI libraries differ in their binary interfaces, so it is the only
 * part of Kiln that is built against one. Calls return MPI's code, which is 0 for success. */
#pragma once

#include <stddef.h>

/* Raised with every change to this file. */
enum { KILN_MPI_INTERFACE = 1 };

typedef enum kiln_merge { KILN_SUM_FLOATS, KILN_SUM_DOUBLES, KILN_MOST_OF_INTS } kiln_merge;

typedef struct kiln_mpi_world kiln_mpi_world;

typedef struct kiln_mpi {
    int interface;
    int (*join)(kiln_mpi_world **world, int *rank, int *count);
    void (*leave)(kiln_mpi_world *world);
    void (*end_job)(kiln_mpi_world *world);
    /* All three work in place. For `collect`, `all` has `bytes` for each rank. */
    int (*merge)(kiln_mpi_world *world, kiln_merge how, void *values, size_t count);
    int (*spread)(kiln_mpi_world *world, int from, void *data, size_t bytes);
    int (*collect)(kiln_mpi_world *world, void *all, int bytes);
    void (*explain)(int code, char *text, size_t size);
} kiln_mpi;

/* The module's one symbol is `kiln_mpi_module`. */
typedef const kiln_mpi *kiln_mpi_entry(void);
