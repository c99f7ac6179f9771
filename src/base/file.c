#include "base/file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

kiln_status kiln_path_format(kiln_path *out, kiln_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = kiln_vformat(out->text, sizeof out->text, format, args);
    va_end(args);
    if (length < 0 || length >= (int)sizeof out->text)
        return kiln_fail(err, KILN_INVALID, "the path %.200s... is too long", out->text);
    return KILN_OK;
}

const char *kiln_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *kiln_path_extension(const char *path)
{
    const char *dot = strrchr(kiln_path_name(path), '.');
    return dot ? dot : path + strlen(path);
}

bool kiln_has_extension(const char *path, const char *extension)
{
    return kiln_same_word(kiln_path_extension(path), extension);
}

bool kiln_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

bool kiln_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool kiln_is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

kiln_status kiln_make_folder(const char *path, kiln_error *err)
{
    kiln_path prefix;
    KILN_TRY(kiln_path_format(&prefix, err, "%s/", path));
    for (char *slash = prefix.text; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (mkdir(prefix.text, 0777) != 0) {
            const int cause = errno;
            const bool exists = kiln_is_folder(prefix.text);
            errno = cause == EEXIST ? ENOTDIR : cause;
            if (!exists) return kiln_fail_errno(err, "create the folder", prefix.text);
        }
        *slash = '/';
    }
    return KILN_OK;
}

kiln_status kiln_file_read(const char *path, char **out, size_t *size, kiln_error *err)
{
    const size_t limit = (size_t)1 << 33;
    *out = nullptr;
    *size = 0;
    FILE *file = fopen(path, "rbe");
    if (!file) return kiln_fail_errno(err, "open", path);
    struct stat info;
    const bool sized = fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode);
    kiln_status status = KILN_OK;
    char *bytes = nullptr;
    size_t used = 0;
    /* A pipe has no size, so the buffer may have to grow. */
    for (size_t room = sized ? (size_t)info.st_size + 1 : 65536; !status; room *= 2) {
        char *grown = room > limit ? nullptr : realloc(bytes, room + 1);
        if (!grown) {
            status = kiln_fail(err, KILN_NO_MEMORY, "%s is too large to read into memory", path);
            break;
        }
        bytes = grown;
        used += fread(bytes + used, 1, room - used, file);
        if (ferror(file)) status = kiln_fail_errno(err, "read", path);
        if (status || feof(file)) break;
    }
    fclose(file);
    if (status) {
        free(bytes);
        return status;
    }
    bytes[used] = 0;
    *out = bytes;
    *size = used;
    return KILN_OK;
}

kiln_status kiln_output_open(const char *path, kiln_output *out, kiln_error *err)
{
    out->stream = nullptr;
    out->expendable = false;
    out->temporary.text[0] = 0;
    KILN_TRY(kiln_path_format(&out->path, err, "%s", path));
    /* Renaming would replace a link, a pipe or a device such as /dev/stdout. */
    struct stat info;
    if (lstat(path, &info) != 0 || S_ISREG(info.st_mode))
        KILN_TRY(kiln_path_format(&out->temporary, err, "%s.%d.part", path, (int)gettid()));
    out->stream = fopen(out->temporary.text[0] ? out->temporary.text : path, "wbe");
    return out->stream ? KILN_OK : kiln_fail_errno(err, "write", path);
}

/* Makes a new name outlast a loss of power. Not every file system can, so it is only tried. */
static void sync_folder_of(const char *path)
{
    kiln_path folder;
    kiln_path_format(&folder, nullptr, "%.*s.", (int)(kiln_path_name(path) - path), path);
    const int handle = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (handle < 0) return;
    fsync(handle);
    close(handle);
}

kiln_status kiln_output_commit(kiln_output *output, kiln_error *err)
{
    FILE *stream = output->stream;
    const bool renames = output->temporary.text[0];
    const bool written = fflush(stream) == 0 && !ferror(stream) &&
                         (!renames || ((output->expendable || fsync(fileno(stream)) == 0) &&
                                       rename(output->temporary.text, output->path.text) == 0));
    const kiln_status status = written ? KILN_OK : kiln_fail_errno(err, "write", output->path.text);
    if (written && renames && !output->expendable) sync_folder_of(output->path.text);
    if (written) output->temporary.text[0] = 0;
    kiln_output_discard(output);
    return status;
}

void kiln_output_discard(kiln_output *output)
{
    if (!output->stream) return;
    fclose(output->stream);
    output->stream = nullptr;
    if (output->temporary.text[0]) unlink(output->temporary.text);
}
