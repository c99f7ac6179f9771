#include "data/dataset/faults.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static void keep(kiln_faults *faults, kiln_fault fault)
{
    if (kiln_allocated(faults, fault.message && KILN_PUSH(faults->list, fault)))
        faults->errors += fault.is_error;
    else
        free(fault.message);
}

/* Messages quote files, whose control characters must not reach a terminal. */
static void add(kiln_faults *faults, bool is_error, const char *kind, const char *format,
                va_list args)
{
    kiln_error text;
    kiln_vformat(text.message, sizeof text.message, format, args);
    for (char *at = text.message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f) *at = '?';
    keep(faults, (kiln_fault){is_error, kind, strdup(text.message)});
}

void kiln_add_error(kiln_faults *faults, const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(faults, true, kind, format, args);
    va_end(args);
}

void kiln_add_warning(kiln_faults *faults, const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(faults, false, kind, format, args);
    va_end(args);
}

bool kiln_went_well(kiln_faults *faults, const char *kind, kiln_status status,
                    const kiln_error *err)
{
    if (status) kiln_add_error(faults, kind, "%s", err->message);
    return !status;
}

void kiln_faults_move(kiln_faults *to, kiln_faults *from)
{
    for (size_t i = 0; i < from->list.count; i++)
        keep(to, from->list.items[i]);
    to->out_of_memory |= from->out_of_memory;
    from->list.count = 0;
    kiln_faults_free(from);
}

void kiln_faults_free(kiln_faults *faults)
{
    for (size_t i = 0; i < faults->list.count; i++)
        free(faults->list.items[i].message);
    free(faults->list.items);
    *faults = (kiln_faults){};
}

static kiln_status fail_with_first_errors(const kiln_faults *faults, const char *path,
                                          kiln_error *err)
{
    enum { MOST_SHOWN = 3 };
    char shown[720] = "";
    size_t count = 0, used = 0;
    for (size_t i = 0; i < faults->list.count && count < MOST_SHOWN; i++) {
        const kiln_fault *fault = &faults->list.items[i];
        if (!fault->is_error) continue;
        if (faults->errors == 1) return kiln_fail(err, KILN_BAD_FILE, "%s", fault->message);
        if (count > 0 && used + strlen(fault->message) + 2 >= sizeof shown) break;
        used += kiln_format(shown + used, sizeof shown - used, "%s; ", fault->message);
        count++;
    }
    return kiln_fail(err, KILN_BAD_FILE, "%s%zu errors in all, which `kiln check %s` lists", shown,
                     faults->errors, path);
}

kiln_status kiln_faults_summarise(const kiln_faults *faults, const char *path,
                                  const kiln_notices *notices, kiln_error *err)
{
    if (faults->errors) return fail_with_first_errors(faults, path, err);
    const kiln_fault *all = faults->list.items;
    const char *told[32];
    int kinds = 0;
    for (size_t i = 0; i < faults->list.count && kinds < KILN_LENGTH(told); i++) {
        bool is_new = true;
        for (int kind = 0; kind < kinds; kind++)
            is_new &= strcmp(told[kind], all[i].kind) != 0;
        if (!is_new) continue;
        told[kinds++] = all[i].kind;
        size_t more = 0;
        for (size_t later = i + 1; later < faults->list.count; later++)
            more += strcmp(all[later].kind, all[i].kind) == 0;
        if (more)
            kiln_notify(notices, "%s (and %zu more like it, which `kiln check` lists)",
                        all[i].message, more);
        else
            kiln_notify(notices, "%s", all[i].message);
    }
    return KILN_OK;
}
