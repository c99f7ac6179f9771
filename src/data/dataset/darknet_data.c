#include "data/dataset/darknet_data.h"

#include "data/dataset/catalog.h"

#include <string.h>

/* The splits come first, in kiln_split's order. The keys after `labels` do not describe the data.
 */
static const char *const keys[] = {"train",  "valid",  "test",      "classes",     "names",
                                   "labels", "backup", "results",   "eval",        "top",
                                   "map",    "tree",   "difficult", "saveweights", "savelast"};
enum { CLASSES = KILN_SPLITS, NAMES, LABELS, KEYS = KILN_LENGTH(keys) };

static_assert((int)KEYS == KILN_DATA_KEYS, "a file has room for each key");

typedef kiln_data_setting setting;

/* False if the line is no setting. */
static bool read_setting(kiln_faults *faults, const char *path, char *text, int line,
                         setting *settings)
{
    char *equals = strchr(text, '=');
    if (!equals) {
        kiln_add_error(faults, "syntax",
                       "%s:%d: expected key = value, not \"%.60s\"; a data set is a .data, .yaml "
                       "or .json file, or a folder",
                       path, line, text);
        return false;
    }
    *equals = 0;
    const char *key = kiln_trim(text);
    char *value = kiln_trim(equals + 1);
    for (int i = 0; i < KEYS; i++) {
        if (!kiln_same_word(key, keys[i])) continue;
        if (i <= LABELS && settings[i].value && strcmp(settings[i].value, value) != 0)
            kiln_add_error(faults, "syntax", "%s:%d: %s already has another value, on line %d",
                           path, line, keys[i], settings[i].line);
        else if (*value && !settings[i].value)
            settings[i] = (setting){value, line};
        return true;
    }
    const char *nearest = kiln_nearest_word(key, keys, KEYS);
    if (kiln_split_of_word(key, strlen(key)) != KILN_SPLITS)
        nearest = keys[kiln_split_of_word(key, strlen(key))];
    kiln_add_warning(faults, "unknown-key", "%s:%d: the unknown key \"%.60s\" is ignored%s%s%s",
                     path, line, key, nearest ? "; did you mean " : "", nearest ? nearest : "",
                     nearest ? "?" : "");
    return true;
}

typedef enum finding { FOUND, MISSING, AMBIGUOUS } finding;

static finding find(kiln_faults *faults, const char *path, const setting *given, kiln_path *out)
{
    const kiln_path home = kiln_folder_of(path);
    kiln_error err;
    bool found;
    if (kiln_locate(given->value, home.text, nullptr, out, &found, &err)) {
        kiln_add_error(faults, "path", "%s:%d: %s", path, given->line, err.message);
        return AMBIGUOUS;
    }
    if (found) return FOUND;
    if (!kiln_locate_moved(given->value, home.text, out)) return MISSING;
    kiln_add_warning(faults, "moved", "%s:%d: there is no %s, so %s is used", path, given->line,
                     given->value, out->text);
    return FOUND;
}

static void read_classes(kiln_catalog *catalog, const char *path, const setting *settings)
{
    char *count = settings[CLASSES].value;
    if (count) {
        count[strcspn(count, "#;")] = 0;
        kiln_state_classes(catalog, kiln_trim(count), path, settings[CLASSES].line);
    }
    kiln_path names;
    if (!settings[NAMES].value) {
        const int stem = (int)(kiln_path_extension(path) - path);
        if (!kiln_path_format(&names, nullptr, "%.*s.names", stem, path) &&
            kiln_is_file(names.text))
            kiln_read_class_names(catalog, names.text);
        return;
    }
    const finding result = find(&catalog->faults, path, &settings[NAMES], &names);
    if (result == FOUND) kiln_read_class_names(catalog, names.text);
    if (result == MISSING)
        kiln_add_error(&catalog->faults, "path", "%s:%d: cannot find the names file %s", path,
                       settings[NAMES].line, settings[NAMES].value);
}

static void read_splits(kiln_catalog *catalog, const char *path, const setting *settings)
{
    const kiln_path home = kiln_folder_of(path);
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        const setting *given = &settings[split];
        if (!given->value || catalog->skipped >> split & 1) continue;
        kiln_path list, test;
        const finding result = find(&catalog->faults, path, given, &list);
        if (result == MISSING) kiln_note_absent(catalog, split, path, given->line, given->value);
        if (result != FOUND) continue;
        kiln_add_split(catalog, list.text, home.text, split);

        /* Darknet has no key for a test split, and many data sets call their valid list test.txt.
         */
        if (split == KILN_VALID && !settings[KILN_TEST].value &&
            kiln_join(&test, kiln_folder_of(list.text).text, "test.txt") &&
            strcmp(kiln_path_name(list.text), "test.txt") != 0 && kiln_is_file(test.text))
            kiln_add_split(catalog, test.text, home.text, KILN_TEST);
    }
}

/* A few detectors' files have `labels` too. */
static void read_labels(kiln_catalog *catalog, const char *path, const setting *given)
{
    if (!given->value || kiln_entries_have_boxes(catalog)) return;
    catalog->whole_images = true;
    kiln_path file;
    const finding result = find(&catalog->faults, path, given, &file);
    if (result == MISSING)
        kiln_add_error(&catalog->faults, "path", "%s:%d: cannot find the labels file %s", path,
                       given->line, given->value);
    if (result != FOUND) return;
    kiln_catalog labels = {.classes = catalog->classes, .classes_source = catalog->classes_source};
    kiln_read_class_names(&labels, file.text);
    if (!labels.faults.errors)
        kiln_label_by_paths(catalog, &labels.names, file.text, kiln_folder_of(path).text);
    if (!catalog->names.count) {
        catalog->classes = labels.classes;
        catalog->names = labels.names;
        labels.names = (kiln_strings){};
    }
    kiln_faults_move(&catalog->faults, &labels.faults);
    kiln_catalog_free(&labels);
}

static bool read_settings(kiln_faults *faults, const char *path, kiln_data_file *out)
{
    *out = (kiln_data_file){path};
    kiln_error err;
    bool readable =
        kiln_went_well(faults, "syntax", kiln_lines_open(path, &out->lines, &err), &err);
    for (char *line; readable && (line = kiln_lines_next(&out->lines));) {
        line = kiln_trim(line);
        if (*line && *line != '#' && *line != ';')
            readable = read_setting(faults, path, line, out->lines.number, out->settings);
    }
    return readable;
}

void kiln_read_darknet_data(kiln_catalog *catalog, const char *path)
{
    kiln_data_file file;
    if (read_settings(&catalog->faults, path, &file)) {
        read_classes(catalog, path, file.settings);
        read_splits(catalog, path, file.settings);
        read_labels(catalog, path, &file.settings[LABELS]);
        const setting *given = file.settings;
        if (!given[KILN_TRAIN].value && !given[KILN_VALID].value && !given[KILN_TEST].value)
            kiln_add_error(&catalog->faults, "syntax", "%s:1: expected the keys train and valid",
                           path);
    }
    kiln_data_file_close(&file);
}

static kiln_status first_error(kiln_faults *faults, kiln_error *err)
{
    kiln_status status = faults->out_of_memory ? kiln_out_of_memory(err) : KILN_OK;
    for (size_t i = 0; i < faults->list.count && !status; i++)
        if (faults->list.items[i].is_error)
            status = kiln_fail(err, KILN_BAD_FILE, "%s", faults->list.items[i].message);
    kiln_faults_free(faults);
    return status;
}

kiln_status kiln_data_file_open(const char *path, kiln_data_file *out, kiln_error *err)
{
    kiln_faults faults = {};
    read_settings(&faults, path, out);
    return first_error(&faults, err);
}

void kiln_data_file_close(kiln_data_file *file)
{
    kiln_lines_close(&file->lines);
}

kiln_data_setting kiln_data_file_setting(const kiln_data_file *file, const char *key)
{
    for (int i = 0; i < KEYS; i++)
        if (strcmp(key, keys[i]) == 0) return file->settings[i];
    return (setting){};
}

kiln_status kiln_data_file_locate(const kiln_data_file *file, const char *key, kiln_path *out,
                                  kiln_error *err)
{
    const setting given = kiln_data_file_setting(file, key);
    if (!given.value) return kiln_fail(err, KILN_BAD_FILE, "%s has no %s = line", file->path, key);
    kiln_faults faults = {};
    if (find(&faults, file->path, &given, out) == MISSING)
        kiln_add_error(&faults, "path", "%s:%d: cannot find the %s file %s", file->path, given.line,
                       key, given.value);
    return first_error(&faults, err);
}
