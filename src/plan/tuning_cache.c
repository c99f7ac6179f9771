#include "plan/tuning_cache.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static const uint64_t HASH_START = 0xcbf29ce484222325;

static uint64_t mix(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

static uint64_t mix_view(uint64_t hash, const kiln_view *view)
{
    const size_t used = view->shape.rank * sizeof(int64_t);
    hash = mix(hash, &view->dtype, sizeof view->dtype);
    return mix(mix(hash, view->shape.dims, used), view->strides, used);
}

static uint64_t hash_call(const kiln_call *call)
{
    uint64_t hash =
        mix(mix(HASH_START, &call->op, sizeof call->op), &call->attr.conv, sizeof call->attr.conv);
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        hash = mix_view(hash, &call->in[i]);
    for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
        hash = mix_view(hash, &call->out[i]);
    return hash;
}

static uint64_t hash_tactic(const kiln_tactic *tactic)
{
    return mix(mix(HASH_START, tactic->kernel->name, strlen(tactic->kernel->name)), tactic->config,
               sizeof tactic->config);
}

void kiln_tuning_cache_open(kiln_tuning_cache *cache, kiln_device *device)
{
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    const bool has_xdg = xdg && xdg[0] == '/';
    if (!has_xdg && !home) return;
    const kiln_device_info info = kiln_device_describe(device);
    const uint64_t kind =
        mix(mix(HASH_START, info.name, strlen(info.name)), info.details, strlen(info.details));
    if (kiln_path_format(&cache->path, nullptr,
                         "%s%s/kiln/kernels-" KILN_VERSION "-%016" PRIx64 ".txt",
                         has_xdg ? xdg : home, has_xdg ? "" : "/.cache", kind))
        cache->path.text[0] = 0;

    kiln_lines lines;
    if (kiln_lines_open(cache->path.text, &lines, nullptr)) return;
    for (char *line; (line = kiln_lines_next(&lines));) {
        const uint64_t call = strtoull(line, &line, 16);
        if (!KILN_PUSH(cache->entries, (kiln_tuning_entry){call, strtoull(line, nullptr, 16)}))
            break;
    }
    cache->stored = cache->entries.count;
    kiln_lines_close(&lines);
}

void kiln_tuning_cache_close(kiln_tuning_cache *cache)
{
    kiln_path folder = cache->path;
    kiln_output file;
    if (cache->entries.count > cache->stored && folder.text[0]) {
        *strrchr(folder.text, '/') = 0;
        if (!kiln_make_folder(folder.text, nullptr) &&
            !kiln_output_open(cache->path.text, &file, nullptr)) {
            for (size_t i = 0; i < cache->entries.count; i++)
                fprintf(file.stream, "%016" PRIx64 " %016" PRIx64 "\n",
                        cache->entries.items[i].call, cache->entries.items[i].tactic);
            kiln_output_commit(&file, nullptr);
        }
    }
    free(cache->entries.items);
}

bool kiln_tuning_cache_find(const kiln_tuning_cache *cache, const kiln_call *call,
                            const kiln_offers *offers, int *choice)
{
    const uint64_t key = cache->entries.count ? hash_call(call) : 0;
    for (size_t i = cache->entries.count; i-- > 0;)
        for (int t = 0; cache->entries.items[i].call == key && t < offers->count; t++)
            if (hash_tactic(&offers->tactics[t]) == cache->entries.items[i].tactic) {
                *choice = t;
                return true;
            }
    return false;
}

void kiln_tuning_cache_add(kiln_tuning_cache *cache, const kiln_call *call,
                           const kiln_tactic *tactic)
{
    (void)KILN_PUSH(cache->entries, (kiln_tuning_entry){hash_call(call), hash_tactic(tactic)});
}
