#include "data/locate.h"

#include "base/text.h"
#include "data/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

kiln_path kiln_folder_of(const char *path)
{
    kiln_path folder;
    const int length = (int)(kiln_path_name(path) - path);
    kiln_format(folder.text, sizeof folder.text, "%.*s", KILN_MAX(length - 1, 1),
                length ? path : ".");
    return folder;
}

bool kiln_join(kiln_path *out, const char *folder, const char *name)
{
    if (name[0] == '/' || strcmp(folder, ".") == 0)
        return !kiln_path_format(out, nullptr, "%s", name);
    return !kiln_path_format(out, nullptr, "%s/%s", folder, name);
}

bool kiln_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

kiln_path kiln_portable_path(const char *written)
{
    size_t length = strlen(written);
    if (length > 2 && strchr("\"'", written[0]) && written[length - 1] == written[0]) {
        written++;
        length -= 2;
    }
    if (length > 2 && written[0] == '.' && strchr("/\\", written[1])) {
        const size_t skipped = KILN_MIN(1 + strspn(written + 1, "/\\"), length);
        written += skipped;
        length -= skipped;
    }
    kiln_path path;
    kiln_format(path.text, sizeof path.text, "%.*s", (int)length, written);
    for (char *at = path.text; (at = strchr(at, '\\'));)
        *at = '/';
    return path;
}

static kiln_status locate_exactly(const char *name, const char *home, const char *root,
                                  kiln_path *out, bool *found, kiln_error *err)
{
    kiln_path here;
    KILN_TRY(kiln_path_format(&here, err, "%s", name));
    const bool joined = kiln_join(out, home, name), is_elsewhere = strcmp(out->text, name) != 0;
    const bool at_home = joined && kiln_find_spelling(out);
    const bool at_hand = is_elsewhere && kiln_find_spelling(&here);
    *found = at_home || at_hand;
    if (at_home && at_hand && !kiln_is_same_file(here.text, out->text))
        return kiln_fail(err, KILN_BAD_FILE,
                         "%s could mean the file in the working directory or %s; write an absolute "
                         "path, or run Kiln from another folder",
                         name, out->text);
    if (at_home || name[0] == '/') return KILN_OK;
    if (at_hand) return kiln_path_format(out, err, "%s", here.text);

    kiln_path other;
    *found =
        (root && kiln_join(&other, root, name) && kiln_find_spelling(&other)) ||
        (!kiln_path_format(&other, nullptr, "%s/../%s", home, name) && kiln_find_spelling(&other));
    if (*found) *out = other;
    return KILN_OK;
}

kiln_status kiln_locate(const char *written, const char *home, const char *root, kiln_path *out,
                        bool *found, kiln_error *err)
{
    const kiln_path portable = kiln_portable_path(written);
    KILN_TRY(locate_exactly(portable.text, home, root, out, found, err));
    if (*found || strcmp(portable.text, written) == 0) return KILN_OK;
    /* A name may really hold quotes or backslashes. */
    kiln_path literal;
    KILN_TRY(locate_exactly(written, home, root, &literal, found, err));
    if (*found) *out = literal;
    return KILN_OK;
}

bool kiln_locate_moved(const char *written, const char *home, kiln_path *out)
{
    const kiln_path portable = kiln_portable_path(written);
    for (const char *slash = portable.text; (slash = strchr(slash, '/'));) {
        slash += strspn(slash, "/");
        kiln_path tail;
        if (*slash && kiln_join(&tail, home, slash) && kiln_find_spelling(&tail)) {
            *out = tail;
            return true;
        }
    }
    return false;
}

static kiln_status replace_path(kiln_listed *image, const kiln_path *place, kiln_error *err)
{
    free(image->path);
    image->path = strdup(place->text);
    return image->path ? KILN_OK : kiln_out_of_memory(err);
}

typedef KILN_LIST(const char *) written_paths;

/* Tails are tried only if nothing else is found, so that a file of the same name elsewhere never
 * stands in for one image that is missing. */
static kiln_status locate_all(const char *path, const char *root, const written_paths *written,
                              kiln_list_file *list, kiln_error *err)
{
    const kiln_path home = kiln_folder_of(path);
    kiln_path place;
    bool any_found = false;
    for (size_t i = 0; i < written->count; i++) {
        bool found;
        const kiln_status status =
            kiln_locate(written->items[i], home.text, root, &place, &found, err);
        if (status) {
            kiln_error_prefix(err, "%s:%d: ", path, list->images.items[i].line);
            return status;
        }
        any_found |= found;
        KILN_TRY(replace_path(&list->images.items[i], &place, err));
    }
    for (size_t i = 0; i < written->count && !any_found; i++) {
        if (!kiln_locate_moved(written->items[i], home.text, &place)) continue;
        list->moved = true;
        KILN_TRY(replace_path(&list->images.items[i], &place, err));
    }
    return KILN_OK;
}

kiln_status kiln_list_file_read(const char *path, const char *root, kiln_list_file *out,
                                kiln_error *err)
{
    *out = (kiln_list_file){};
    kiln_lines lines;
    KILN_TRY(kiln_lines_open(path, &lines, err));
    written_paths written = {};
    kiln_status status = KILN_OK;
    for (char *line; !status && (line = kiln_lines_next(&lines));) {
        line = kiln_trim(line);
        if (!line[0] || (line[0] == '#' && (line[1] == ' ' || !line[1]))) continue;
        if (!KILN_PUSH(written, line) ||
            !KILN_PUSH(out->images, (kiln_listed){nullptr, lines.number}))
            status = kiln_out_of_memory(err);
    }
    if (!status && written.count == 0)
        status = kiln_fail(err, KILN_BAD_FILE, "%s:1: the list is empty", path);
    if (!status) status = locate_all(path, root, &written, out, err);
    free(written.items);
    kiln_lines_close(&lines);
    return status;
}

void kiln_list_file_free(kiln_list_file *list)
{
    for (size_t i = 0; i < list->images.count; i++)
        free(list->images.items[i].path);
    free(list->images.items);
    *list = (kiln_list_file){};
}
