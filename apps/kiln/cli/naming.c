#include "cli/naming.h"

#include "data/video_source.h"
#include "draw/canvas.h"

#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Leaves room in a file name for a number, the extension and the suffix of a file being written. */
enum { LONGEST_STEM = NAME_MAX - 32 };

/* 0 if there is none. */
static long latest_run_number(const char *parent, const char *stem)
{
    DIR *folder = opendir(parent);
    if (!folder) return 0;
    long latest = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, stem, strlen(stem)) != 0) continue;
        const char *suffix = entry->d_name + strlen(stem);
        const size_t digits = strspn(suffix, "0123456789");
        if (suffix[digits] || digits > 6 || *suffix == '0') continue;
        latest = KILN_MAX(latest, digits ? strtol(suffix, nullptr, 10) : 1);
    }
    closedir(folder);
    return latest;
}

static kiln_status run_folder(const char *parent, const char *stem, long number, kiln_path *out,
                              kiln_error *err)
{
    if (number == 1) return kiln_path_format(out, err, "%s/%s", parent, stem);
    return kiln_path_format(out, err, "%s/%s%ld", parent, stem, number);
}

kiln_status create_run_folder(const char *parent, const char *stem, kiln_path *out, kiln_error *err)
{
    KILN_TRY(kiln_make_folder(parent, err));
    /* mkdir() decides between runs that start at the same moment. */
    for (long number = latest_run_number(parent, stem) + 1;; number++) {
        KILN_TRY(run_folder(parent, stem, number, out, err));
        if (mkdir(out->text, 0777) == 0) return KILN_OK;
        if (errno != EEXIST) return kiln_fail_errno(err, "create the folder", out->text);
    }
}

kiln_status find_latest_run_folder(const char *parent, const char *stem, kiln_path *out,
                                   kiln_error *err)
{
    const long number = latest_run_number(parent, stem);
    if (!number)
        return kiln_fail(err, KILN_INVALID, "there is no run in %s/; name its folder with --out",
                         parent);
    return run_folder(parent, stem, number, out, err);
}

typedef struct file_identity {
    dev_t device;
    ino_t inode;
} file_identity;

typedef struct taken_path {
    char *path;
    int last_number; /* so that thousands of equal names need no search from 2 each */
} taken_path;

typedef struct namer {
    const char *folder;
    KILN_LIST(file_identity) inputs; /* sorted */
    bool folder_holds_input;
    void *taken; /* a search tree of taken_path */
} namer;

static int compare_identities(const void *first, const void *second)
{
    const file_identity *a = first, *b = second;
    if (a->device != b->device) return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Some file systems ignore case. */
static int compare_paths(const void *first, const void *second)
{
    return strcasecmp(((const taken_path *)first)->path, ((const taken_path *)second)->path);
}

static taken_path *find_taken(const namer *n, kiln_path *path)
{
    taken_path **found = tfind(&(taken_path){path->text}, &n->taken, compare_paths);
    return found ? *found : nullptr;
}

static kiln_status note_inputs(namer *n, const kiln_strings *images, kiln_error *err)
{
    if (!KILN_RESERVE(n->inputs, images->count)) return kiln_out_of_memory(err);
    for (size_t i = 0; i < images->count; i++) {
        struct stat info;
        if (stat(images->items[i], &info) != 0) continue;
        n->inputs.items[n->inputs.count++] = (file_identity){info.st_dev, info.st_ino};
        kiln_path namesake;
        KILN_TRY(
            kiln_path_format(&namesake, err, "%s/%s", n->folder, kiln_path_name(images->items[i])));
        n->folder_holds_input |= kiln_is_same_file(namesake.text, images->items[i]);
    }
    qsort(n->inputs.items, n->inputs.count, sizeof *n->inputs.items, compare_identities);
    return KILN_OK;
}

static bool is_stream(const char *input)
{
    return kiln_is_video(input) && kiln_source_kind_of(input) != KILN_SOURCE_FILE;
}

static bool must_keep(const namer *n, const char *input, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0) return false;
    if (is_stream(input)) return true;
    const file_identity identity = {info.st_dev, info.st_ino};
    return n->folder_holds_input || bsearch(&identity, n->inputs.items, n->inputs.count,
                                            sizeof identity, compare_identities);
}

static kiln_status picture_path(const namer *n, const char *image, int number, kiln_path *out,
                                kiln_error *err)
{
    const char *name = is_stream(image) ? STREAM_STEM : kiln_path_name(image);
    const char *extension = is_png_name(name) ? "png" : "jpg";
    const int stem_length = (int)KILN_MIN(kiln_path_extension(name) - name, LONGEST_STEM);
    char suffix[16] = "";
    if (number > 1) snprintf(suffix, sizeof suffix, "-%d", number);
    return kiln_path_format(out, err, "%s/%.*s%s.%s", n->folder, stem_length, name, suffix,
                            kiln_is_video(image) ? "mp4" : extension);
}

static kiln_status find_free_path(const namer *n, const char *image, kiln_path *out,
                                  kiln_error *err)
{
    KILN_TRY(picture_path(n, image, 1, out, err));
    taken_path *plain = find_taken(n, out);
    int number = plain ? plain->last_number : 1;
    while (find_taken(n, out) || must_keep(n, image, out->text))
        KILN_TRY(picture_path(n, image, ++number, out, err));
    if (plain) plain->last_number = number;
    return KILN_OK;
}

static void leave_alone(void *)
{
}

kiln_status name_pictures(const kiln_strings *images, const char *folder, kiln_strings *out,
                          kiln_error *err)
{
    namer n = {.folder = folder};
    taken_path *entries = calloc(images->count + 1, sizeof *entries);
    kiln_status status = entries ? note_inputs(&n, images, err) : kiln_out_of_memory(err);
    for (size_t i = 0; i < images->count && !status; i++) {
        kiln_path path;
        status = find_free_path(&n, images->items[i], &path, err);
        if (!status) status = kiln_strings_add(out, path.text, err);
        if (status) break;
        entries[i] = (taken_path){out->items[i], 1};
        if (!tsearch(&entries[i], &n.taken, compare_paths)) status = kiln_out_of_memory(err);
    }
    tdestroy(n.taken, leave_alone);
    free(entries);
    free(n.inputs.items);
    return status;
}
