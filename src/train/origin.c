#include "train/origin.h"

#include "formats/source.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static kiln_status hash_file(const char *path, uint64_t *out, kiln_error *err)
{
    char *bytes;
    size_t size;
    KILN_TRY(kiln_file_read(path, &bytes, &size, err));
    *out = XXH3_64bits(bytes, size);
    free(bytes);
    return KILN_OK;
}

kiln_status kiln_mark_origin(const char *model, const char *weights, kiln_origin_marks *out,
                             kiln_error *err)
{
    *out = (kiln_origin_marks){};
    kiln_source source;
    KILN_TRY(kiln_source_find(model, &source, err));
    /* A built-in goes by its name, as its text may change from one version to the next. */
    if (source.text)
        out->model = XXH3_64bits(model, strlen(model));
    else
        KILN_TRY(hash_file(source.cfg.text, &out->model, err));
    return weights ? hash_file(weights, &out->weights, err) : KILN_OK;
}

kiln_status kiln_require_origin(const kiln_train_options *o, const kiln_origin_marks *origin,
                                kiln_error *err)
{
    kiln_path own_weights;
    KILN_TRY(kiln_path_format(&own_weights, err, "%s/model.weights", o->folder));
    const char *weights =
        o->weights && !kiln_is_same_file(o->weights, own_weights.text) ? o->weights : nullptr;
    kiln_origin_marks own, given;
    KILN_TRY(kiln_mark_origin(o->folder, nullptr, &own, err));
    KILN_TRY(kiln_mark_origin(o->model ? o->model : o->folder, weights, &given, err));
    const char *stranger = given.model != origin->model && given.model != own.model ? o->model
                           : given.weights != origin->weights                       ? weights
                                                                                    : nullptr;
    if (!stranger) return KILN_OK;
    return kiln_fail(err, KILN_INVALID,
                     "the run in %s did not start from %s as it is now, and resuming would ignore "
                     "it; leave it out, or start a new run",
                     o->folder, stranger);
}

uint64_t kiln_mark_data(const kiln_dataset *dataset)
{
    size_t count;
    const kiln_sample *samples = kiln_dataset_samples(dataset, KILN_TRAIN, &count);
    uint64_t mark = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t size = (uint64_t)samples[i].width << 32 | (uint32_t)samples[i].height;
        mark = XXH3_64bits_withSeed(samples[i].labels, samples[i].label_count * sizeof(kiln_label),
                                    mark + size);
    }
    return mark;
}
