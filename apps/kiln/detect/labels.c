#include "detect/labels.h"

#include "cli/naming.h"
#include "data/dataset/labels.h"
#include "data/video_source.h"
#include "draw/canvas.h"
#include "formats/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLASSES_NAME "classes.txt"

/* The part of `path` below the folder operand that it came from, or else its name. */
static const char *place_in_folder(const kiln_strings *folders, const char *path)
{
    for (size_t i = 0; i < folders->count; i++) {
        const size_t length = strlen(folders->items[i]);
        if (strncmp(path, folders->items[i], length) != 0 ||
            (path[length] != '/' && path[length - 1] != '/'))
            continue;
        const char *rest = path + length + strspn(path + length, "/");
        if (strncmp(rest, "../", 3) != 0 && !strstr(rest, "/../")) return rest;
    }
    return kiln_path_name(path);
}

static kiln_status add_path(label_store *store, const kiln_strings *folders, const char *input,
                            kiln_error *err)
{
    const char *place = place_in_folder(folders, input);
    kiln_path path;
    KILN_TRY(kiln_path_format(&path, err, "%s/%.*s%s", store->folder,
                              (int)(kiln_path_extension(place) - place), place,
                              kiln_is_video(input) ? "" : ".txt"));
    return kiln_strings_add(&store->paths, path.text, err);
}

static kiln_status name_files(label_store *store, const arguments *args, kiln_error *err)
{
    kiln_strings folders = {};
    kiln_status status = KILN_OK;
    for (int i = 1; i < args->operand_count && !status; i++)
        if (kiln_is_folder(args->operands[i]))
            status = kiln_strings_add(&folders, args->operands[i], err);
    for (size_t i = 0; i < store->inputs->count && !status; i++)
        status = add_path(store, &folders, store->inputs->items[i], err);
    kiln_strings_free(&folders);
    return status;
}

static int compare_inputs(const void *first, const void *second, void *paths)
{
    const size_t a = *(const size_t *)first, b = *(const size_t *)second;
    const int order = strcmp(((char **)paths)[a], ((char **)paths)[b]);
    return order ? order : (a > b) - (a < b);
}

static kiln_status find_owners(label_store *store, kiln_error *err)
{
    if (!store->paths.count) return KILN_OK;
    char **paths = store->paths.items;
    size_t *sorted = calloc(store->paths.count, sizeof *sorted);
    store->owners = calloc(store->paths.count, sizeof *store->owners);
    if (!sorted || !store->owners) {
        free(sorted);
        return kiln_out_of_memory(err);
    }
    for (size_t i = 0; i < store->paths.count; i++)
        sorted[i] = i;
    qsort_r(sorted, store->paths.count, sizeof *sorted, compare_inputs, paths);
    for (size_t i = 0, owner = sorted[0]; i < store->paths.count; i++) {
        if (strcmp(paths[owner], paths[sorted[i]]) != 0) owner = sorted[i];
        store->owners[sorted[i]] = owner;
    }
    free(sorted);
    return KILN_OK;
}

/* *out is NULL if the file exists. */
static kiln_status create_file(const char *path, FILE **out, kiln_error *err)
{
    *out = fopen(path, "wxe");
    return *out || errno == EEXIST ? KILN_OK : kiln_fail_errno(err, "write", path);
}

static kiln_status close_file(FILE *file, const char *path, kiln_error *err)
{
    const bool failed = ferror(file);
    if (fclose(file) == 0 && !failed) return KILN_OK;
    const kiln_status status = kiln_fail_errno(err, "write", path);
    unlink(path);
    return status;
}

/* Labels hold only numbers, so those of another list of classes must not be mixed in. */
static kiln_status check_classes(const char *path, const kiln_model_info *model, kiln_error *err)
{
    kiln_name_lines names;
    kiln_status status = kiln_name_lines_open(path, 0, &names, err);
    for (int i = 0; i < model->classes && !status; i++)
        if ((size_t)i >= names.lines.count || strcmp(names.lines.items[i], model->names[i]) != 0)
            status = kiln_fail(err, KILN_INVALID,
                               "line %d of %s is not the model's class '%s'; save the labels in "
                               "another folder",
                               i + 1, path, model->names[i]);
    kiln_name_lines_close(&names);
    return status;
}

static kiln_status save_classes(const char *folder, const kiln_model_info *model, kiln_error *err)
{
    kiln_path path;
    FILE *file;
    KILN_TRY(kiln_path_format(&path, err, "%s/" CLASSES_NAME, folder));
    KILN_TRY(create_file(path.text, &file, err));
    if (!file) return check_classes(path.text, model, err);
    for (int i = 0; i < model->classes; i++)
        fprintf(file, "%s\n", model->names[i]);
    return close_file(file, path.text, err);
}

kiln_status labels_open(const arguments *args, const kiln_strings *inputs, const kiln_model *model,
                        label_store *out, kiln_error *err)
{
    *out = (label_store){args->save_labels, inputs};
    const kiln_model_info info = kiln_model_describe(model);
    KILN_TRY(name_files(out, args, err));
    KILN_TRY(find_owners(out, err));
    KILN_TRY(kiln_make_folder(out->folder, err));
    return save_classes(out->folder, &info, err);
}

void labels_close(label_store *store)
{
    kiln_strings_free(&store->paths);
    free(store->owners);
}

/* A number after the name would part the labels from their image. */
static kiln_status check_owner(const label_store *store, size_t input, kiln_error *err)
{
    const char *path = store->paths.items[input], *own = store->inputs->items[input];
    const char *first = store->inputs->items[store->owners[input]];
    if (strcmp(kiln_path_name(path), CLASSES_NAME) == 0)
        return kiln_fail(err, KILN_INVALID,
                         "%s gets no labels, as " CLASSES_NAME " holds the class names", own);
    if (own == first || kiln_is_same_file(own, first)) return KILN_OK;
    return kiln_fail(err, KILN_INVALID, "%s gets no labels, as %s is for %s", own, path, first);
}

kiln_status labels_make_frame_folder(const label_store *store, size_t input, kiln_path *out,
                                     kiln_error *err)
{
    if (kiln_source_kind_of(store->inputs->items[input]) != KILN_SOURCE_FILE)
        return create_run_folder(store->folder, STREAM_STEM, out, err);
    KILN_TRY(check_owner(store, input, err));
    KILN_TRY(kiln_path_format(out, err, "%s", store->paths.items[input]));
    return kiln_make_folder(out->text, err);
}

static kiln_status write_labels(const char *path, const kiln_image *image, kiln_detections found,
                                bool *written, kiln_error *err)
{
    FILE *file;
    KILN_TRY(create_file(path, &file, err));
    *written = file;
    if (!file) return KILN_OK;
    const double width = image->width, height = image->height;
    for (const kiln_detection *box = found.items; box < found.items + found.count; box++)
        fprintf(file, "%d %.6f %.6f %.6f %.6f\n", box->class_id,
                (box->left + box->width / 2) / width, (box->top + box->height / 2) / height,
                box->width / width, box->height / height);
    return close_file(file, path, err);
}

kiln_status labels_save(label_store *store, size_t input, const kiln_image *image,
                        kiln_detections found, kiln_error *err)
{
    const char *path = store->paths.items[input], *source = store->inputs->items[input];
    kiln_path folder, older, first, second;
    KILN_TRY(check_owner(store, input, err));
    KILN_TRY(kiln_path_format(&folder, err, "%.*s", (int)(kiln_path_name(path) - path), path));
    KILN_TRY(kiln_make_folder(folder.text, err));
    const bool was_labelled = kiln_find_label_files(source, &older, nullptr);
    bool written;
    KILN_TRY(write_labels(path, image, found, &written, err));
    /* Nor may the new file compete with labels that training finds in another place. */
    for (int i = written && was_labelled ? kiln_find_label_files(source, &first, &second) : 0;
         i > 0; i--)
        if (kiln_is_same_file(i == 1 ? first.text : second.text, path)) written = unlink(path) != 0;
    ++*(written ? &store->written : &store->kept);
    return KILN_OK;
}

kiln_status labels_save_frame(label_store *store, const char *folder, int64_t frame,
                              const kiln_image *image, kiln_detections found, kiln_error *err)
{
    kiln_path picture, labels;
    KILN_TRY(kiln_path_format(&picture, err, "%s/%06lld.jpg", folder, (long long)frame));
    KILN_TRY(kiln_path_format(&labels, err, "%s/%06lld.txt", folder, (long long)frame));
    bool written = !kiln_is_file(picture.text) && !kiln_is_file(labels.text);
    if (written) {
        cairo_t *cr = canvas_create(image->width, image->height);
        canvas_paint_image(cr, image);
        const kiln_status status = canvas_save(cr, picture.text, err);
        cairo_destroy(cr);
        if (status) return status;
        KILN_TRY(write_labels(labels.text, image, found, &written, err));
    }
    ++*(written ? &store->written : &store->kept);
    return KILN_OK;
}
