/* Lays out small data sets for tests. */
#pragma once

#include "base/text.h"
#include "support/pictures.h"

#include <kiln/dataset.h>
#include <string.h>
#include <unistd.h>

/* Without text, it is a 200x100 picture that depends on the last part of its name. */
typedef struct test_file {
    const char *name, *text;
} test_file;

/* Makes a new working directory with the files, which end at one without a name. */
static inline void enter_tree(const test_file *files)
{
    static int trees;
    trees++;
    assert_int_equal(chdir(test_scratch("%d/.", trees).text), 0);
    for (; files->name; files++) {
        char name[256];
        kiln_format(name, sizeof name, "%d/%s", trees, files->name);
        if (files->text)
            test_write(name, files->text);
        else
            test_write_picture(name, 200, 100, (uint8_t)kiln_path_name(name)[0]);
    }
}
#define ENTER_TREE(...) enter_tree((const test_file[]){__VA_ARGS__, {}})

typedef struct test_text {
    char text[4096];
} test_text;

#define APPEND(to, ...)                                                                            \
    kiln_format((to)->text + strlen((to)->text), sizeof(to)->text - strlen((to)->text), __VA_ARGS__)

static inline void gather_notice(void *text, const char *message)
{
    APPEND((test_text *)text, "%s\n", message);
}

#define COCO(name, categories, annotations)                                                        \
    "{\"images\": [{\"id\": 7, \"file_name\": \"" name "\", \"width\": 200, \"height\": 100}],"    \
    "\"categories\": [" categories "], \"annotations\": [" annotations "]}"
#define CATEGORY(id, name, above)                                                                  \
    "{\"id\": " #id ", \"name\": \"" name "\", \"supercategory\": \"" above "\"}"
#define BOX(id, ...) "{\"image_id\": 7, \"category_id\": " #id ", \"bbox\": [" #__VA_ARGS__ "]}"
