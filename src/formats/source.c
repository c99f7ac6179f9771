#include "formats/source.h"

#include "base/text.h"

#include <string.h>

static kiln_status beside_cfg(kiln_source *source, kiln_error *err)
{
    const char *cfg = source->cfg.text;
    const int stem = (int)(kiln_path_extension(cfg) - cfg);
    if (kiln_has_extension(cfg, ".weights"))
        return kiln_fail(err, KILN_INVALID,
                         "%s holds only weights; the model is the cfg that goes with them", cfg);
    KILN_TRY(kiln_path_format(&source->weights, err, "%.*s.weights", stem, cfg));
    return kiln_path_format(&source->names, err, "%.*s.names", stem, cfg);
}

static kiln_status not_found(const char *name, kiln_error *err)
{
    if (kiln_is_folder(name))
        return kiln_fail(err, KILN_IO, "the folder %s has no model.cfg", name);
    char list[256] = "";
    for (const kiln_built_in *model = kiln_built_ins; model->name; model++) {
        const size_t used = strlen(list);
        kiln_format(list + used, sizeof list - used, "%s%s", used ? ", " : "", model->name);
    }
    return kiln_fail(err, KILN_IO, "%s is not a file, a folder or a built-in model (%s)", name,
                     list);
}

kiln_status kiln_source_find(const char *name, kiln_source *out, kiln_error *err)
{
    *out = (kiln_source){};
    KILN_TRY(kiln_path_format(&out->cfg, err, kiln_is_folder(name) ? "%s/model.cfg" : "%s", name));
    if (kiln_is_file(out->cfg.text)) return beside_cfg(out, err);
    for (const kiln_built_in *model = kiln_built_ins; model->name; model++) {
        if (strcmp(model->name, name) != 0) continue;
        out->text = model->text;
        return kiln_path_format(&out->cfg, err, "%s", name);
    }
    return not_found(name, err);
}
