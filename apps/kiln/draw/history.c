#include "draw/history.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static bool record(series *points, const json_t *entry, const char *key)
{
    const json_t *step = json_object_get(entry, "step"), *value = json_object_get(entry, key);
    if (!json_is_number(step)) return true;
    /* A resumed run takes the steps since its checkpoint again. */
    while (points->count && points->items[points->count - 1].step >= json_number_value(step))
        points->count--;
    return !json_is_number(value) ||
           KILN_PUSH(*points, (point){json_number_value(step), json_number_value(value)});
}

kiln_status history_read(const char *path, history *out, kiln_error *err)
{
    *out = (history){};
    FILE *file = fopen(path, "re");
    if (!file) return kiln_fail_errno(err, "open", path);
    kiln_status status = KILN_OK;
    char *line = nullptr;
    for (size_t room = 0; !status && getline(&line, &room, file) >= 0;) {
        json_t *entry = json_loads(line, 0, nullptr); /* NULL for a line that is half written */
        if (!record(&out->loss, entry, "loss") || !record(&out->map50, entry, "map50") ||
            !record(&out->map50_95, entry, "map50_95") || !record(&out->top1, entry, "top1") ||
            !record(&out->top5, entry, "top5"))
            status = kiln_out_of_memory(err);
        json_decref(entry);
    }
    if (ferror(file)) status = kiln_fail_errno(err, "read", path);
    free(line);
    fclose(file);
    return status;
}

void history_free(history *run)
{
    free(run->loss.items);
    free(run->map50.items);
    free(run->map50_95.items);
    free(run->top1.items);
    free(run->top5.items);
    *run = (history){};
}
