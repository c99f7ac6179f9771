#include "data/dataset/labels.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool kiln_mirror_in_labels(const char *path, const char *labels, kiln_path *out)
{
    const char *start = nullptr, *end = nullptr;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        const int length = (int)strcspn(part, "/");
        char name[12];
        kiln_format(name, sizeof name, "%.*s", length, part);
        if (kiln_same_word(name, "images") || kiln_same_word(name, "JPEGImages")) {
            start = part;
            end = part + length;
        }
        part += length;
    }
    return start &&
           !kiln_path_format(out, nullptr, "%.*s%s%s", (int)(start - path), path, labels, end);
}

enum { MIRRORED, BESIDE, BELOW, PLACES };

static bool label_path(const char *image, int place, const char *labels, const char *extension,
                       kiln_path *out)
{
    kiln_path mirror;
    if (place == MIRRORED && !kiln_mirror_in_labels(image, labels, &mirror)) return false;
    const char *path = place == MIRRORED ? mirror.text : image, *name = kiln_path_name(path);
    return !kiln_path_format(out, nullptr, "%.*s%s%s%.*s%s", (int)(name - path), path,
                             place == BELOW ? labels : "", place == BELOW ? "/" : "",
                             (int)(kiln_path_extension(name) - name), name, extension);
}

int kiln_find_label_files(const char *image, kiln_path *first, kiln_path *second)
{
    static const char *const spellings[][2] = {
        {"labels", ".txt"}, {"labels", ".TXT"}, {"labels", ".Txt"}, {"Labels", ".txt"}};
    int found = 0;
    for (int i = 0; i < KILN_LENGTH(spellings) && found == 0; i++)
        for (int place = 0; place < PLACES && found < (second ? 2 : 1); place++) {
            kiln_path *out = found ? second : first;
            found += label_path(image, place, spellings[i][0], spellings[i][1], out) &&
                     kiln_find_spelling(out) && kiln_is_file(out->text);
        }
    return found;
}

enum { COLUMNS = 5 };

static int count_words(const char *line)
{
    int count = 0;
    for (; *(line += strspn(line, " ")) && *line != '#'; line += strcspn(line, " "))
        count++;
    return count;
}

/* Leaves spaces between the columns and points in the numbers. Commas separate the columns only
 * where nothing else does. */
static void normalise(char *line)
{
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));) /* a no-break space */
        at[0] = at[1] = ' ';
    for (char *at = line; (at = strpbrk(at, "\t;"));)
        *at = ' ';
    const bool decimal = count_words(line) >= COLUMNS || !strchr(line, '.');
    for (char *at = line; (at = strchr(at, ','));)
        *at = decimal && at[1] >= '0' && at[1] <= '9' ? '.' : ' ';
}

/* Returns the number of columns, or -1 with *misfit at one that is no number. */
static int parse_columns(char *line, double values[COLUMNS], const char **misfit)
{
    normalise(line);
    int count = 0;
    char *rest;
    for (char *word = strtok_r(line, " ", &rest); word;
         word = strtok_r(nullptr, " ", &rest), count++) {
        if (*word == '#') break;
        char *end;
        const double value = kiln_parse_number(word, &end);
        if (*end || !isfinite(value) || strpbrk(word, "xX")) {
            *misfit = word;
            return -1;
        }
        if (count < COLUMNS) values[count] = value;
    }
    return count;
}

bool kiln_starts_with_box(const char *path)
{
    kiln_lines lines;
    if (kiln_lines_open(path, &lines, nullptr)) return false;
    double values[COLUMNS];
    const char *misfit;
    int count = 0;
    for (char *line; count == 0 && (line = kiln_lines_next(&lines));)
        count = parse_columns(line, values, &misfit);
    kiln_lines_close(&lines);
    return count >= COLUMNS;
}

static void read_line(kiln_entry *entry, char *line, int number)
{
    double values[COLUMNS];
    const char *misfit = nullptr;
    const int count = parse_columns(line, values, &misfit);
    if (count == COLUMNS) {
        const kiln_written_box box = {values[0], values[1], values[2],
                                      values[3], values[4], number};
        kiln_allocated(&entry->faults, KILN_PUSH(entry->boxes, box));
    } else if (count < 0) {
        kiln_add_error(&entry->faults, "syntax",
                       "%s:%d: \"%.40s\" is not a number; a line is: class x y width height",
                       entry->label_path, number, misfit);
    } else if (count > 0) {
        kiln_add_error(&entry->faults, "columns",
                       "%s:%d: %d columns instead of 5 (class x y width height)%s",
                       entry->label_path, number, count,
                       count == 6  ? "; the last may be a detector's score"
                       : count > 6 ? "; polygons, key points and turned boxes are not supported"
                                   : "");
    }
}

static bool same_content(const char *first, const char *second)
{
    char *a = nullptr, *b = nullptr;
    size_t a_size, b_size;
    const bool same = !kiln_file_read(first, &a, &a_size, nullptr) &&
                      !kiln_file_read(second, &b, &b_size, nullptr) && a_size == b_size &&
                      memcmp(a, b, a_size) == 0;
    free(a);
    free(b);
    return same;
}

void kiln_read_label_file(kiln_entry *entry)
{
    kiln_path first, second;
    const int found = kiln_find_label_files(entry->path, &first, &second);
    if (found == 0) return;
    entry->label_path = strdup(first.text);
    entry->label_copy = found == 2 ? strdup(second.text) : nullptr;
    if (!kiln_allocated(&entry->faults, entry->label_path && (found == 1 || entry->label_copy)))
        return;
    if (found == 2 && !same_content(first.text, second.text))
        kiln_add_error(&entry->faults, "ambiguous",
                       "%s has two label files that differ, %s and %s; remove one", entry->path,
                       first.text, second.text);
    kiln_error err;
    kiln_lines lines;
    if (!kiln_went_well(&entry->faults, "syntax", kiln_lines_open(first.text, &lines, &err), &err))
        return;
    for (char *line; (line = kiln_lines_next(&lines));)
        read_line(entry, line, lines.number);
    kiln_lines_close(&lines);
}
