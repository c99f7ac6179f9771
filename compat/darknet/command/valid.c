/* detector valid: result files for the evaluation servers of VOC and COCO. */
#include "base/clock.h"
#include "cli/console.h"
#include "command/opening.h"
#include "vision/survey.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { COCO_CLASSES = 80 };

typedef struct job {
    kiln_strings paths;
    bool is_coco;
    int classes, file_count;
    kiln_output *files; /* one for COCO, one a class for VOC */
    size_t written;
} job;

/* COCO's ids go from 1 to 90 with gaps. Other data sets count from 1. */
static int category_of(int class_id, int classes)
{
    static const int gaps[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
    int id = class_id + 1;
    for (int i = 0; classes == COCO_CLASSES && i < KILN_LENGTH(gaps); i++)
        id += id >= gaps[i];
    return id;
}

/* The number that the name starts with or, as in COCO_val2014_000000000042.jpg, ends with. */
static kiln_status image_id(const char *path, long long *out, kiln_error *err)
{
    const char *name = kiln_path_name(path), *digits = kiln_path_extension(name);
    while (digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    char *end;
    *out = strtoll(isdigit((unsigned char)*name) ? name : digits, &end, 10);
    if (isdigit((unsigned char)*name) || isdigit((unsigned char)*digits)) return KILN_OK;
    return kiln_fail(err, KILN_BAD_FILE, "%s has no number in its name to be COCO's image_id",
                     path);
}

static kiln_status write_boxes(void *context, size_t index, const kiln_image *image,
                               const kiln_detections *found, kiln_error *err)
{
    job *j = context;
    const char *name = kiln_path_name(j->paths.items[index]);
    long long id = 0;
    if (j->is_coco) KILN_TRY(image_id(j->paths.items[index], &id, err));
    for (int i = 0; i < found->count; i++) {
        const kiln_detection *d = &found->items[i];
        if (j->is_coco)
            fprintf(j->files->stream,
                    "%s{\"image_id\":%lld, \"category_id\":%d, \"bbox\":[%f, %f, %f, %f], "
                    "\"score\":%f}",
                    j->written++ ? ",\n" : "", id, category_of(d->class_id, j->classes), d->left,
                    d->top, d->width, d->height, d->score);
        else
            fprintf(j->files[d->class_id].stream, "%.*s %f %f %f %f %f\n",
                    (int)(kiln_path_extension(name) - name), name, d->score, d->left + 1,
                    d->top + 1, fminf(d->left + d->width + 1, image->width),
                    fminf(d->top + d->height + 1, image->height));
    }
    return KILN_OK;
}

/* A data set may have more classes than the usual limit allows open files. */
static void allow_all_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static kiln_status open_files(job *j, const request *r, const char *folder,
                              const char *const *names, kiln_error *err)
{
    KILN_TRY(kiln_make_folder(folder, err));
    allow_all_files();
    const int count = j->is_coco ? 1 : j->classes;
    j->files = calloc(count, sizeof *j->files);
    if (!j->files) return kiln_out_of_memory(err);
    const char *stem = r->out ? r->out : j->is_coco ? "coco_results" : "comp4_det_test_";
    for (; j->file_count < count; j->file_count++) {
        const char *name = j->is_coco ? "" : names[j->file_count];
        kiln_path path;
        KILN_TRY(kiln_path_format(&path, err, "%s/%s%s%s", folder, stem, name,
                                  j->is_coco ? ".json" : ".txt"));
        for (char *at = path.text + strlen(folder) + 1 + strlen(stem); (at = strchr(at, '/'));)
            *at = '_';
        for (int i = 0; i < j->file_count; i++)
            if (strcmp(j->files[i].path.text, path.text) == 0)
                return kiln_fail(err, KILN_BAD_FILE, "classes %d and %d would share the file %s", i,
                                 j->file_count, path.text);
        KILN_TRY(kiln_output_open(path.text, &j->files[j->file_count], err));
        j->files[j->file_count].expendable = true;
    }
    return KILN_OK;
}

static kiln_status write_results(job *j, const request *r, const kiln_data_file *data,
                                 detector_setup *setup, kiln_error *err)
{
    const kiln_data_setting kind = kiln_data_file_setting(data, "eval");
    j->is_coco = kind.value && strcmp(kind.value, "coco") == 0;
    if (kind.value && !j->is_coco && strcmp(kind.value, "voc") != 0)
        return kiln_fail(err, KILN_UNSUPPORTED, "%s:%d: eval must be voc or coco, not \"%.40s\"",
                         data->path, kind.line, kind.value);
    KILN_TRY(read_list(data, "valid", &j->paths, err));
    KILN_TRY(open_model(r, data, KILN_WEIGHTS_REQUIRED, &setup->model, err));
    const kiln_model_info model = kiln_model_describe(setup->model);
    j->classes = model.classes;
    KILN_TRY(start_model(r, j->paths.count, setup, err));
    const char *folder = kiln_data_file_setting(data, "results").value;
    KILN_TRY(open_files(j, r, folder ? folder : "results", model.names, err));

    const double began = kiln_now();
    const kiln_survey survey = {kiln_listed_path, &j->paths,
                                j->paths.count,   {.threshold = 0.001f, .overlap = 0.6f},
                                write_boxes,      .context = j};
    FILE *json = j->is_coco ? j->files->stream : nullptr;
    if (json) fputs("[\n", json);
    KILN_TRY(kiln_survey_run(setup->detector, &survey, err));
    if (json) fputs("\n]\n", json);
    for (int i = 0; i < j->file_count; i++)
        KILN_TRY(kiln_output_commit(&j->files[i], err));
    print_line(stderr, "Total Detection Time: %f Seconds", kiln_now() - began);
    return KILN_OK;
}

kiln_status detector_valid(const request *r, const kiln_data_file *data, kiln_error *err)
{
    job j = {};
    detector_setup setup = {};
    const kiln_status status = write_results(&j, r, data, &setup, err);
    for (int i = 0; i < j.file_count; i++)
        kiln_output_discard(&j.files[i]);
    free(j.files);
    kiln_strings_free(&j.paths);
    detector_setup_close(&setup);
    return status;
}
