/* Writes a model as the three files that Darknet opens. */
#include "formats/darknet/darknet.h"

#include "base/file.h"

enum { WEIGHTS, CFG, NAMES, FILES };

static kiln_status write_all(const kiln_model *model, const char *folder, kiln_output *outputs,
                             kiln_error *err)
{
    static const char *const extensions[] = {
        [WEIGHTS] = "weights", [CFG] = "cfg", [NAMES] = "names"};
    for (int i = 0; i < FILES; i++) {
        kiln_path path;
        KILN_TRY(kiln_path_format(&path, err, "%s/model.%s", folder, extensions[i]));
        KILN_TRY(kiln_output_open(path.text, &outputs[i], err));
    }
    KILN_TRY(kiln_darknet_write_weights(model, outputs[WEIGHTS].stream, err));
    kiln_cfg_write(&((const kiln_darknet *)model->description)->cfg, outputs[CFG].stream);
    for (int i = 0; i < model->info.classes; i++)
        fprintf(outputs[NAMES].stream, "%s\n", model->info.names[i]);
    /* The weights go first: if the disk is too full for them, all three stay as they were. */
    for (int i = 0; i < FILES; i++)
        KILN_TRY(kiln_output_commit(&outputs[i], err));
    return KILN_OK;
}

kiln_status kiln_darknet_save(kiln_model *model, const char *folder, kiln_error *err)
{
    kiln_output outputs[FILES] = {};
    const kiln_status status = write_all(model, folder, outputs, err);
    for (int i = 0; i < FILES; i++)
        kiln_output_discard(&outputs[i]);
    return status;
}
