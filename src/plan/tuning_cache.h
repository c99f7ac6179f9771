/* Remembers which tactic was fastest, in a file for each kind of device and version of Kiln under
 * the XDG cache folder. An entry only ever picks among the tactics on offer, so a damaged, stale or
 * unwritable file can cost speed but nothing else, and no call here reports failure. */
#pragma once

#include "base/file.h"
#include "base/list.h"
#include "runtime/device.h"

typedef struct kiln_tuning_entry {
    uint64_t call, tactic; /* hashes */
} kiln_tuning_entry;

/* A zeroed cache is empty and has no file. */
typedef struct kiln_tuning_cache {
    kiln_path path;
    KILN_LIST(kiln_tuning_entry) entries;
    size_t stored;
} kiln_tuning_cache;

void kiln_tuning_cache_open(kiln_tuning_cache *cache, kiln_device *device);

/* Writes the new entries. */
void kiln_tuning_cache_close(kiln_tuning_cache *cache);

bool kiln_tuning_cache_find(const kiln_tuning_cache *cache, const kiln_call *call,
                            const kiln_offers *offers, int *choice);
void kiln_tuning_cache_add(kiln_tuning_cache *cache, const kiln_call *call,
                           const kiln_tactic *tactic);
