#include "data/listing.h"

#include "base/text.h"
#include "data/locate.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>

kiln_status kiln_strings_add(kiln_strings *strings, const char *text, kiln_error *err)
{
    char *copy = strdup(text);
    if (copy && KILN_PUSH(*strings, copy)) return KILN_OK;
    free(copy);
    return kiln_out_of_memory(err);
}

void kiln_strings_free(kiln_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (kiln_strings){};
}

int kiln_compare_strings(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

bool kiln_is_image_name(const char *path)
{
    static const char *const extensions[] = {".jpg", ".jpeg", ".jfif", ".png", ".bmp",
                                             ".tif", ".tiff", ".webp", ".ppm", ".pgm"};
    const char *extension = kiln_path_extension(path);
    for (int i = 0; i < KILN_LENGTH(extensions); i++)
        if (kiln_same_word(extension, extensions[i])) return true;
    return false;
}

static kiln_status visit(FTS *tree, FTSENT *entry, bool deep, bool images_only, kiln_strings *out,
                         kiln_error *err)
{
    const bool inner = entry->fts_level > 0, hidden = inner && entry->fts_name[0] == '.';
    if (entry->fts_info == FTS_D && (hidden || (inner && !deep))) fts_set(tree, entry, FTS_SKIP);
    if (hidden) return KILN_OK;
    switch (entry->fts_info) {
    case FTS_D:
    case FTS_DP:
    case FTS_DC: return KILN_OK;
    case FTS_F:
    case FTS_SLNONE: /* a broken link stays, so that reading it reports the loss */
        if (images_only && !kiln_is_image_name(entry->fts_name)) return KILN_OK;
        return kiln_strings_add(out, entry->fts_path, err);
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        if (strcmp(entry->fts_name, "lost+found") == 0) return KILN_OK;
        errno = entry->fts_errno;
        return kiln_fail_errno(err, "read", entry->fts_path);
    default: return KILN_OK;
    }
}

/* Copies put the paths in order in memory too, which callers then go through many times. */
static kiln_status add_sorted(kiln_strings *paths, kiln_strings *out, kiln_error *err)
{
    if (paths->count) qsort(paths->items, paths->count, sizeof *paths->items, kiln_compare_strings);
    for (size_t i = 0; i < paths->count; i++)
        KILN_TRY(kiln_strings_add(out, paths->items[i], err));
    return KILN_OK;
}

static kiln_status list(const char *folder, bool deep, bool images_only, kiln_strings *out,
                        kiln_error *err)
{
    char *const roots[] = {(char *)folder, nullptr};
    FTS *tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, nullptr);
    if (!tree) return kiln_fail_errno(err, "read", folder);
    kiln_strings found = {};
    kiln_status status = KILN_OK;
    FTSENT *entry;
    while (!status && (errno = 0, entry = fts_read(tree)))
        status = visit(tree, entry, deep, images_only, &found, err);
    if (!status && errno) status = kiln_fail_errno(err, "read", folder);
    fts_close(tree);
    if (!status) status = add_sorted(&found, out, err);
    kiln_strings_free(&found);
    return status;
}

kiln_status kiln_list_files(const char *folder, bool deep, kiln_strings *out, kiln_error *err)
{
    return list(folder, deep, false, out, err);
}

kiln_status kiln_list_images(const char *folder, kiln_strings *out, kiln_error *err)
{
    return list(folder, true, true, out, err);
}

kiln_status kiln_read_image_list(const char *path, kiln_strings *out, kiln_error *err)
{
    kiln_list_file file;
    kiln_status status = kiln_list_file_read(path, nullptr, &file, err);
    for (size_t i = 0; !status && i < file.images.count; i++)
        status = kiln_strings_add(out, file.images.items[i].path, err);
    kiln_list_file_free(&file);
    return status;
}
