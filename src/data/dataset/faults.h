/* Gathers what is wrong with a data set, so that all of it can be reported at once. */
#pragma once

#include "base/error.h"
#include "base/list.h"

#include <kiln/dataset.h>

/* A zeroed one is empty. */
typedef struct kiln_faults {
    KILN_LIST(kiln_fault) list;
    size_t errors;
    bool out_of_memory; /* once set, whatever was being gathered is incomplete */
} kiln_faults;

void kiln_add_error(kiln_faults *faults, const char *kind, const char *format, ...) KILN_PRINTF(3);
void kiln_add_warning(kiln_faults *faults, const char *kind, const char *format, ...)
    KILN_PRINTF(3);

/* True for KILN_OK; any other status is recorded as an error with `err`'s message. */
bool kiln_went_well(kiln_faults *faults, const char *kind, kiln_status status,
                    const kiln_error *err);

/* Returns `succeeded`, and records that memory ran out if it is false. */
static inline bool kiln_allocated(kiln_faults *faults, bool succeeded)
{
    faults->out_of_memory |= !succeeded;
    return succeeded;
}

void kiln_faults_move(kiln_faults *to, kiln_faults *from);
void kiln_faults_free(kiln_faults *faults);

/* Fails with the first few errors, if there are any; else gives a notice for each kind of warning.
 */
kiln_status kiln_faults_summarise(const kiln_faults *faults, const char *path,
                                  const kiln_notices *notices, kiln_error *err);
