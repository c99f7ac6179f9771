#include "cli/console.h"
#include "cli/table.h"
#include "commands.h"

static size_t total(const size_t counts[KILN_SPLITS])
{
    return counts[KILN_TRAIN] + counts[KILN_VALID] + counts[KILN_TEST];
}

static size_t fault_count(const kiln_dataset_report *found)
{
    return found->errors + found->warnings;
}

static void add_counts(table *t, const char *indent, const char *name,
                       const size_t counts[KILN_SPLITS])
{
    table_add(t, "%s%s", indent, name);
    for (kiln_split split = 0; split < KILN_SPLITS; split++)
        table_add(t, "%s", format_count(counts[split]).text);
}

static kiln_status print_counts(const kiln_dataset_report *found, FILE *stream, kiln_error *err)
{
    static const table_column columns[] = {
        {""}, {"Train", ALIGN_RIGHT}, {"Valid", ALIGN_RIGHT}, {"Test", ALIGN_RIGHT}};
    table t = table_start(columns, KILN_LENGTH(columns));
    add_counts(&t, "", "Images", found->images);
    if (!found->whole_images) {
        add_counts(&t, "  ", "without boxes", found->backgrounds);
        add_counts(&t, "", "Boxes", found->boxes);
    }
    for (int i = 0; i < found->classes; i++)
        add_counts(&t, "  ", found->by_class[i].name, found->by_class[i].boxes);
    return table_finish(&t, stream, err);
}

static void add_quantiles(table *t, const char *name, const float values[KILN_QUANTILES])
{
    table_add(t, "%s", name);
    for (int i = 0; i < KILN_QUANTILES; i++)
        table_add(t, "%.0f", values[i]);
}

static kiln_status print_sizes(const kiln_dataset_report *found, FILE *stream, kiln_error *err)
{
    static const table_column columns[1 + KILN_QUANTILES] = {
        {"Pixels"},           {"Least", ALIGN_RIGHT}, {"5%", ALIGN_RIGHT}, {"Median", ALIGN_RIGHT},
        {"95%", ALIGN_RIGHT}, {"Most", ALIGN_RIGHT}};
    table t = table_start(columns, KILN_LENGTH(columns));
    add_quantiles(&t, found->whole_images ? "Width" : "Box width", found->box_widths);
    add_quantiles(&t, found->whole_images ? "Height" : "Box height", found->box_heights);
    return table_finish(&t, stream, err);
}

static void print_faults(const kiln_dataset_report *found, bool errors, FILE *stream)
{
    for (size_t i = 0; i < fault_count(found); i++)
        if (found->faults[i].is_error == errors)
            print_line(stream, "%s: %s", errors ? "error" : "warning", found->faults[i].message);
}

/* What matters most comes last, where a long report leaves it on the screen. */
static kiln_status print_report(const kiln_dataset_report *found, FILE *stream, kiln_error *err)
{
    print_faults(found, false, stream);
    print_faults(found, true, stream);
    if (fault_count(found)) print_blank_line(stream);
    if (total(found->images)) {
        KILN_TRY(print_counts(found, stream, err));
        print_blank_line(stream);
    }
    if (total(found->boxes)) {
        KILN_TRY(print_sizes(found, stream, err));
        print_blank_line(stream);
    }
    print_line(stream, "%s (%s shared between splits), %s: %s, %s",
               count_of(total(found->images), "image").text, format_count(found->shared).text,
               (found->whole_images ? count_of(found->classes, "class")
                                    : count_of(total(found->boxes), "box"))
                   .text,
               count_of(found->errors, "error").text, count_of(found->warnings, "warning").text);
    return KILN_OK;
}

static json_t *counts_json(const size_t counts[KILN_SPLITS])
{
    return json_pack("{sI sI sI}", "train", (json_int_t)counts[KILN_TRAIN], "valid",
                     (json_int_t)counts[KILN_VALID], "test", (json_int_t)counts[KILN_TEST]);
}

static json_t *quantiles_json(const float values[KILN_QUANTILES])
{
    json_t *array = json_array();
    for (int i = 0; i < KILN_QUANTILES; i++)
        json_push(&array, json_rounded(values[i], 1));
    return array;
}

static json_t *findings_json(const kiln_dataset_report *found)
{
    const bool whole = found->whole_images;
    static const size_t none[KILN_SPLITS];
    const size_t *boxes = whole ? none : found->boxes;
    json_t *by_class = json_array(), *faults = json_array();
    for (int i = 0; i < found->classes; i++)
        json_push(&by_class,
                  json_pack("{si so so}", "class_id", i, "name", json_text(found->by_class[i].name),
                            whole ? "images" : "boxes", counts_json(found->by_class[i].boxes)));
    for (const kiln_fault *fault = found->faults; fault != found->faults + fault_count(found);
         fault++)
        json_push(&faults,
                  json_pack("{ss ss so}", "severity", fault->is_error ? "error" : "warning", "kind",
                            fault->kind, "message", json_text(fault->message)));
    return json_pack(
        "{ss sI sI sI sI sI s{so so so} so so so so}", "task", whole ? "classify" : "detect",
        "images", (json_int_t)total(found->images), "boxes", (json_int_t)total(boxes), "errors",
        (json_int_t)found->errors, "warnings", (json_int_t)found->warnings, "shared",
        (json_int_t)found->shared, "by_split", "images", counts_json(found->images),
        "without_boxes", counts_json(found->backgrounds), "boxes", counts_json(boxes), "by_class",
        by_class, whole ? "widths" : "box_widths", quantiles_json(found->box_widths),
        whole ? "heights" : "box_heights", quantiles_json(found->box_heights), "faults", faults);
}

static kiln_status find_faults(const arguments *args, kiln_dataset_report *found, kiln_error *err)
{
    const char *data = args->operands[0];
    if (!args->model) return kiln_dataset_check(data, nullptr, args->threads, found, err);

    const kiln_model_options options = {.names = args->names,
                                        .policy = KILN_WEIGHTS_NONE,
                                        .width = args->size.width,
                                        .height = args->size.height,
                                        .notices = printed_notices()};
    kiln_model *model;
    KILN_TRY(kiln_model_load(args->model, &options, &model, err));
    kiln_model_info info = kiln_model_describe(model);
    /* A built-in model takes its classes from the data. */
    if (!kiln_is_file(args->model) && !kiln_is_folder(args->model)) info.classes = 0;
    const kiln_status status = kiln_dataset_check(data, &info, args->threads, found, err);
    kiln_model_free(model);
    return status;
}

static kiln_status check(const arguments *args, report *results, kiln_error *err)
{
    kiln_dataset_report found;
    KILN_TRY(find_faults(args, &found, err));
    kiln_status status = print_report(&found, results->text, err);
    if (!status && results->json) status = report_json(results, findings_json(&found), err);
    if (!status) status = report_flush(results, err);
    if (!status && found.errors)
        status = kiln_fail(err, KILN_BAD_FILE, "%s has %s", args->operands[0],
                           count_of(found.errors, "error").text);
    kiln_dataset_report_free(&found);
    return status;
}

const command check_command = {
    .name = "check",
    .operands = {"DATA"},
    .summary = "find every fault in a data set",
    .description =
        "Reads every image and label, lists what is wrong with file and line, and counts\n"
        "the images and boxes. The exit status is 1 if there are errors.\n\n" DATA_HELP,
    .example = "my-images",
    .options = {{OPTION_MODEL, "also check that the data suits this model"},
                {OPTION_NAMES},
                {OPTION_SIZE},
                {OPTION_THREADS},
                {OPTION_JSON}},
    .run = check,
};
