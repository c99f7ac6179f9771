/* The data.yaml of Ultralytics and Roboflow. */
#include "base/text.h"
#include "data/dataset/catalog.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

typedef struct reading {
    kiln_catalog *catalog;
    const char *path;
    yaml_document_t document;
    const yaml_node_t *root, *count, *names, *splits[KILN_SPLITS]; /* NULL where not given */
} reading;

static int line_of(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

/* NULL, with an error recorded, unless the node is text. */
static const char *text_of(reading *file, const yaml_node_t *node, const char *wanted)
{
    if (node->type == YAML_SCALAR_NODE) return (const char *)node->data.scalar.value;
    kiln_add_error(&file->catalog->faults, "syntax", "%s:%d: expected %s here", file->path,
                   line_of(node), wanted);
    return nullptr;
}

static bool is_null(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE) return false;
    const char *text = (const char *)node->data.scalar.value;
    return !*text || strcmp(text, "~") == 0 || kiln_same_word(text, "null");
}

static void find_keys(reading *file, const yaml_node_t *top)
{
    for (const yaml_node_pair_t *pair = top->data.mapping.pairs.start;
         pair < top->data.mapping.pairs.top; pair++) {
        const yaml_node_t *value = yaml_document_get_node(&file->document, pair->value);
        const char *key =
            text_of(file, yaml_document_get_node(&file->document, pair->key), "a key");
        if (!key || is_null(value)) continue;
        const kiln_split split = kiln_split_of_word(key, strlen(key));
        const yaml_node_t **slot = split != KILN_SPLITS           ? &file->splits[split]
                                   : kiln_same_word(key, "path")  ? &file->root
                                   : kiln_same_word(key, "nc")    ? &file->count
                                   : kiln_same_word(key, "names") ? &file->names
                                                                  : nullptr;
        if (slot && *slot)
            kiln_add_error(&file->catalog->faults, "syntax",
                           "%s:%d: %s is already given on line %d", file->path, line_of(value), key,
                           line_of(*slot));
        else if (slot)
            *slot = value;
    }
}

static void read_name_list(reading *file)
{
    for (const yaml_node_item_t *item = file->names->data.sequence.items.start;
         item < file->names->data.sequence.items.top; item++) {
        const char *name = text_of(file, yaml_document_get_node(&file->document, *item), "a name");
        kiln_add_class_name(file->catalog, name ? name : "");
    }
}

static void read_name_map(reading *file)
{
    const yaml_node_pair_t *pairs = file->names->data.mapping.pairs.start;
    const size_t count = file->names->data.mapping.pairs.top - pairs;
    const char **names = calloc(count + 1, sizeof *names);
    if (!kiln_allocated(&file->catalog->faults, names)) return;
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *key = yaml_document_get_node(&file->document, pairs[i].key);
        const char *number = text_of(file, key, "a class number");
        if (!number) continue;
        char *end;
        const double id = kiln_parse_number(number, &end);
        if (end == number || *end || !(id >= 0 && id < (double)count) || id != (double)(size_t)id ||
            names[(size_t)id])
            kiln_add_error(&file->catalog->faults, "classes",
                           "%s:%d: \"%.40s\" does not fit: each number from 0 to %zu must have one "
                           "name",
                           file->path, line_of(key), number, count - 1);
        else
            names[(size_t)id] =
                text_of(file, yaml_document_get_node(&file->document, pairs[i].value), "a name");
    }
    for (size_t i = 0; i < count; i++)
        kiln_add_class_name(file->catalog, names[i] ? names[i] : "");
    free(names);
}

static void read_classes(reading *file)
{
    const char *count = file->count ? text_of(file, file->count, "a number") : nullptr;
    if (count) kiln_state_classes(file->catalog, count, file->path, line_of(file->count));
    if (!file->names) return;
    if (file->names->type == YAML_SCALAR_NODE) {
        kiln_add_error(&file->catalog->faults, "syntax",
                       "%s:%d: names must be a list, such as [cat, dog]", file->path,
                       line_of(file->names));
        return;
    }
    (file->names->type == YAML_SEQUENCE_NODE ? read_name_list : read_name_map)(file);
    kiln_finish_names(file->catalog, file->path);
}

static bool exists_in(const char *folder, const char *name, kiln_path *out)
{
    return kiln_join(out, folder, name) && kiln_exists(out->text);
}

/* `path:` often starts from a folder in Ultralytics' settings, and Roboflow writes "../train" for
 * what lies beside the file. In both cases the file's own folder is the one meant. */
static bool find_split(reading *file, const char *root, const char *name, kiln_path *out)
{
    const kiln_path home = kiln_folder_of(file->path);
    kiln_path from_home;
    if (root && kiln_join(&from_home, home.text, root) && exists_in(from_home.text, name, out))
        return true;
    if (!root && strncmp(name, "../", 3) == 0 && exists_in(home.text, name + 3, out)) return true;
    return exists_in(home.text, name, out) || exists_in(root ? root : ".", name, out);
}

static void read_part(reading *file, const yaml_node_t *node, const char *root, kiln_split split)
{
    const char *written = text_of(file, node, "a path");
    if (!written) return;
    const kiln_path name = kiln_portable_path(written), home = kiln_folder_of(file->path);
    const bool absolute = name.text[0] == '/' || (name.text[0] && name.text[1] == ':');
    kiln_path place;
    if (!find_split(file, root, name.text, &place)) {
        if (!absolute || !kiln_locate_moved(name.text, home.text, &place)) {
            kiln_note_absent(file->catalog, split, file->path, line_of(node), written);
            return;
        }
        kiln_add_warning(&file->catalog->faults, "moved", "%s:%d: there is no %s, so %s is used",
                         file->path, line_of(node), written, place.text);
    }
    kiln_add_split(file->catalog, place.text, home.text, split);
}

/* Whether there are any. */
static bool read_splits(reading *file)
{
    const char *written_root = file->root ? text_of(file, file->root, "a path") : nullptr;
    const kiln_path portable = kiln_portable_path(written_root ? written_root : "");
    const char *root = written_root ? portable.text : nullptr;
    bool any = false;
    for (kiln_split split = 0; split < KILN_SPLITS; split++) {
        const yaml_node_t *node = file->splits[split];
        if (!node) continue;
        any = true;
        if (node->type != YAML_SEQUENCE_NODE) {
            read_part(file, node, root, split);
            continue;
        }
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            read_part(file, yaml_document_get_node(&file->document, *item), root, split);
    }
    return any;
}

static bool load(reading *file)
{
    kiln_faults *faults = &file->catalog->faults;
    kiln_error err;
    kiln_lines lines;
    if (!kiln_went_well(faults, "syntax", kiln_lines_open(file->path, &lines, &err), &err))
        return false;
    yaml_parser_t parser;
    bool loaded = kiln_allocated(faults, yaml_parser_initialize(&parser));
    if (loaded) {
        yaml_parser_set_input_string(&parser, (const uint8_t *)lines.next, strlen(lines.next));
        loaded = yaml_parser_load(&parser, &file->document);
        size_t line = parser.problem_mark.line + 1;
        /* For bytes that are not text, libyaml gives only an offset. */
        for (size_t i = 0; parser.error == YAML_READER_ERROR && i < parser.problem_offset; i++)
            line += lines.next[i] == '\n';
        if (!loaded && kiln_allocated(faults, parser.problem))
            kiln_add_error(faults, "syntax", "%s:%zu: this is not valid YAML: %s%s", file->path,
                           line, parser.problem,
                           strstr(lines.next, "\n\t") ? "; indent with spaces, not tabs" : "");
        yaml_parser_delete(&parser);
    }
    kiln_lines_close(&lines);
    return loaded;
}

bool kiln_read_yaml(kiln_catalog *catalog, const char *path)
{
    reading file = {catalog, path};
    if (!load(&file)) return true;
    const yaml_node_t *top = yaml_document_get_root_node(&file.document);
    if (top && top->type == YAML_MAPPING_NODE) find_keys(&file, top);
    read_classes(&file);
    const bool has_splits = read_splits(&file);
    if (!has_splits && !file.names)
        kiln_add_error(&catalog->faults, "syntax", "%s:1: expected the keys train, val and names",
                       path);
    yaml_document_delete(&file.document);
    return has_splits || !file.names;
}
