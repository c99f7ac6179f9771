#include "command/backups.h"

#include "base/clock.h"
#include "cli/console.h"
#include "cli/naming.h"
#include "formats/darknet/darknet.h"

#include <math.h>
#include <string.h>

static const double most_saving_share = 0.01, longest_unsaved_seconds = 60;

kiln_status backups_path(const backups *b, const char *suffix, kiln_path *out, kiln_error *err)
{
    const char *slash = b->folder[strlen(b->folder) - 1] == '/' ? "" : "/";
    return kiln_path_format(out, err, "%s%s%s_%s.weights", b->folder, slash, b->base.text, suffix);
}

kiln_status backups_open(const request *r, const kiln_data_file *data, int numbered, backups *out,
                         kiln_error *err)
{
    const char *folder = kiln_data_file_setting(data, "backup").value;
    *out = (backups){folder ? folder : "backup", .numbered = numbered, .last = 100,
                     .last_is_stated = kiln_data_file_setting(data, "savelast").value};
    KILN_TRY(read_count(data, "saveweights", &out->numbered, err));
    KILN_TRY(read_count(data, "savelast", &out->last, err));
    const char *name = kiln_path_name(r->cfg);
    KILN_TRY(kiln_path_format(&out->base, err, "%.*s", (int)strcspn(name, "."), name));
    KILN_TRY(kiln_make_folder(out->folder, err));
    kiln_path trial;
    kiln_output file;
    KILN_TRY(backups_path(out, "trial", &trial, err));
    KILN_TRY(kiln_output_open(trial.text, &file, err));
    kiln_output_discard(&file);
    return KILN_OK;
}

void backups_close(backups *b)
{
    kiln_strings_free(&b->written);
}

bool backups_due(const backups *b, int step)
{
    return step % b->numbered == 0 ||
           (step % b->last == 0 && (b->last_is_stated || kiln_now() >= b->next_last_time));
}

/* Darknet would write over the results of an earlier run. */
static kiln_status claim(backups *b, const char *path, bool is_last, kiln_error *err)
{
    for (size_t i = 0; i < b->written.count; i++)
        if (strcmp(b->written.items[i], path) == 0) return KILN_OK;
    const bool continued = is_last && b->start && kiln_is_same_file(path, b->start);
    if (kiln_is_file(path) && !continued) {
        if (!b->earlier.text[0])
            KILN_TRY(create_run_folder(b->folder, "earlier", &b->earlier, err));
        kiln_path moved;
        KILN_TRY(kiln_path_format(&moved, err, "%s/%s", b->earlier.text, kiln_path_name(path)));
        if (rename(path, moved.text) != 0) return kiln_fail_errno(err, "move", path);
        print_line(stderr, "An earlier run's %s is now in %s", kiln_path_name(path),
                   b->earlier.text);
    }
    return kiln_strings_add(&b->written, path, err);
}

kiln_status backups_save(backups *b, const kiln_model *model, const char *suffix, kiln_error *err)
{
    kiln_path path;
    kiln_output file;
    KILN_TRY(backups_path(b, suffix, &path, err));
    KILN_TRY(claim(b, path.text, strcmp(suffix, "last") == 0, err));
    print_line(stderr, "Saving weights to %s", path.text);
    KILN_TRY(kiln_output_open(path.text, &file, err));
    kiln_status status = kiln_darknet_write_weights(model, file.stream, err);
    if (!status) status = kiln_output_commit(&file, err);
    kiln_output_discard(&file);
    return status;
}

kiln_status backups_save_step(backups *b, const kiln_model *model, int step, kiln_error *err)
{
    char number[16];
    snprintf(number, sizeof number, "%d", step);
    if (step % b->numbered == 0) KILN_TRY(backups_save(b, model, number, err));
    const double began = kiln_now();
    KILN_TRY(backups_save(b, model, "last", err));
    b->next_last_time =
        began + fmin((kiln_now() - began) / most_saving_share, longest_unsaved_seconds);
    return step == model->recipe.schedule.max_batches ? backups_save(b, model, "final", err)
                                                      : KILN_OK;
}
