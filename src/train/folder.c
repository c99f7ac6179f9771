#include "train/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

static const char *const run_files[] = {KILN_CHECKPOINT_NAME, "model.weights",
                                        "model.cfg",          "model.names",
                                        "log.jsonl",          (KILN_BEST_NAME "/model.weights")};

static void remove_unfinished(int parent, const char *name)
{
    const int handle = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = handle < 0 ? nullptr : fdopendir(handle);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        for (int i = 0; i < KILN_LENGTH(run_files); i++) {
            kiln_path pattern;
            kiln_path_format(&pattern, nullptr, "%s.[0-9]*.part", run_files[i]);
            if (fnmatch(pattern.text, entry->d_name, 0) == 0) unlinkat(handle, entry->d_name, 0);
        }
    closedir(listing);
}

kiln_status kiln_folder_claim(kiln_run_folder *folder, const char *path, bool resumes,
                              kiln_error *err)
{
    if (!resumes) KILN_TRY(kiln_make_folder(path, err));
    folder->listing = opendir(path);
    const int handle = folder->listing ? dirfd(folder->listing) : -1;
    if (handle < 0) return kiln_fail_errno(err, "open", path);
    /* Some network file systems have no locks; a run there goes without. */
    if (flock(handle, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return kiln_fail(err, KILN_INVALID, "another run is training into %s now", path);
    for (int i = 0; i < KILN_LENGTH(run_files) && !resumes; i++)
        if (faccessat(handle, run_files[i], F_OK, 0) == 0)
            return kiln_fail(err, KILN_INVALID, "%s already holds %s; %schoose another folder",
                             path, run_files[i], i == 0 ? "resume that run, or " : "");
    remove_unfinished(handle, ".");
    remove_unfinished(handle, KILN_BEST_NAME);
    return KILN_OK;
}

void kiln_folder_release(kiln_run_folder *folder)
{
    if (folder->listing) closedir(folder->listing);
    folder->listing = nullptr;
}

void kiln_folder_clear(const kiln_run_folder *folder)
{
    const int handle = folder->listing ? dirfd(folder->listing) : -1;
    for (int i = 0; i < KILN_LENGTH(run_files) && handle >= 0; i++)
        unlinkat(handle, run_files[i], 0);
}
