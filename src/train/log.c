#include "train/log.h"

#include "base/text.h"

#include <unistd.h>

kiln_status kiln_log_open(kiln_log *log, const char *folder, int steps, kiln_error *err)
{
    KILN_TRY(kiln_path_format(&log->path, err, "%s/log.jsonl", folder));
    log->stream = fopen(log->path.text, "a+e");
    if (!log->stream) return kiln_fail_errno(err, "write", log->path.text);
    if (fseek(log->stream, 0, SEEK_SET) != 0) return kiln_fail_errno(err, "read", log->path.text);
    long kept = 0;
    for (int c, lines = 0; lines < steps && (c = getc(log->stream)) != EOF;)
        if (c == '\n') lines++, kept = ftell(log->stream);
    if (ferror(log->stream)) return kiln_fail_errno(err, "read", log->path.text);
    if (fseek(log->stream, kept, SEEK_SET) != 0 || ftruncate(fileno(log->stream), kept) != 0)
        return kiln_fail_errno(err, "write", log->path.text);
    return KILN_OK;
}

kiln_status kiln_log_append(kiln_log *log, const kiln_progress *p, kiln_error *err)
{
    char line[256], scores[64] = "";
    if (p->validated && p->classifies)
        kiln_format(scores, sizeof scores, ",\"top1\":%.5f,\"top5\":%.5f", p->top1, p->top5);
    else if (p->validated)
        kiln_format(scores, sizeof scores, ",\"map50\":%.5f,\"map50_95\":%.5f", p->map50,
                    p->map50_95);
    kiln_format(line, sizeof line, "{\"step\":%d,\"loss\":%.7g,\"rate\":%.7g,\"seconds\":%.3f%s}\n",
                p->step, p->loss, p->rate, p->seconds, scores);
    return kiln_log_write(log, line, err);
}

kiln_status kiln_log_write(kiln_log *log, const char *line, kiln_error *err)
{
    return fputs(line, log->stream) < 0 || fflush(log->stream) != 0
               ? kiln_fail_errno(err, "write", log->path.text)
               : KILN_OK;
}

kiln_status kiln_log_sync(kiln_log *log, kiln_error *err)
{
    return log->stream && fsync(fileno(log->stream)) != 0
               ? kiln_fail_errno(err, "write", log->path.text)
               : KILN_OK;
}

void kiln_log_close(kiln_log *log)
{
    if (log->stream) fclose(log->stream);
    log->stream = nullptr;
}
