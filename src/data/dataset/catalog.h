/* A data set while it is being read. A reader for each layout lists the images and the classes;
 * then every image is inspected. Nothing here fails: what goes wrong becomes a fault. */
#pragma once

#include "data/dataset/faults.h"
#include "data/listing.h"
#include "data/locate.h"
#include "data/spelling.h"

/* A box as its file gives it, before any check. */
typedef struct kiln_written_box {
    double class_id;
    double x, y, width, height; /* centre and size, as fractions of the image */
    int place;                  /* the line, or the position among COCO's annotations */
} kiln_written_box;

typedef struct kiln_entry {
    char *path;
    kiln_split split;
    uint32_t draw;      /* a hash of the name, which decides whether it is held out */
    const char *source; /* the list or COCO file that names it, or NULL */
    int line;           /* in a list */

    /* COCO gives these with the image; else inspection reads the boxes from `label_path`. */
    bool from_coco;
    double stated_width, stated_height;
    KILN_LIST(kiln_written_box) boxes;
    char *label_path, *label_copy; /* the second is another file of the same content, if any */

    int width, height; /* 0 if the image is unreadable */
    KILN_LIST(kiln_label) labels;
    uint64_t identity;  /* equal for the same file or, if decoded, the same pixels */
    kiln_faults faults; /* its own, as threads inspect entries side by side */
} kiln_entry;

typedef struct kiln_catalog {
    KILN_LIST(kiln_entry) entries;
    kiln_strings sources;     /* what the entries' `source` points to */
    kiln_strings label_files; /* those seen in folders, whether or not an image uses them */
    bool may_hold_out;        /* part of train becomes valid if there is none */
    unsigned skipped;         /* a bit for each split that is not to be read */
    bool whole_images;        /* for a classifier: each entry has its one label from the start */
    size_t held_out, shared;

    /* Why a split that the data set names could not be found. */
    kiln_error absent[KILN_SPLITS];

    int classes;               /* 0 until known */
    kiln_error classes_source; /* the file and line that say how many */
    kiln_strings names;
    kiln_faults faults;
} kiln_catalog;

/* Reads and inspects everything. Fails only if `path` is missing or memory runs out.
 * The caller frees *out, also after a failure. */
kiln_status kiln_catalog_read(const char *path, bool decode, int threads, kiln_catalog *out,
                              kiln_error *err);
kiln_status kiln_catalog_read_except(const char *path, unsigned skipped, bool decode, int threads,
                                     kiln_catalog *out, kiln_error *err);
void kiln_catalog_free(kiln_catalog *catalog);

/* catalog.c: for the readers of layouts. */

/* `name` should not change when the data set moves. The entry lasts until the next is added, and is
 * NULL if memory ran out. */
kiln_entry *kiln_add_image(kiln_catalog *catalog, const char *path, const char *name,
                           kiln_split split);

void kiln_label_whole_image(kiln_catalog *catalog, kiln_entry *entry, int class_id);

/* A copy that lasts as long as the catalog, or NULL. */
const char *kiln_keep_source(kiln_catalog *catalog, const char *path);

/* Adds a folder of images, a list, a COCO file or one image. `root`, which may be NULL, is one more
 * folder that a list's paths may start from. */
void kiln_add_split(kiln_catalog *catalog, const char *path, const char *root, kiln_split split);

/* Records that line `line` of `file` gives a split as `written`, which does not exist. */
void kiln_note_absent(kiln_catalog *catalog, kiln_split split, const char *file, int line,
                      const char *written);

/* The split that a word such as "val" or "train2017" stands for, or KILN_SPLITS. */
kiln_split kiln_split_of_word(const char *word, size_t length);

/* The layouts, a file each. */
void kiln_read_darknet_data(kiln_catalog *catalog, const char *path);
bool kiln_read_yaml(kiln_catalog *catalog, const char *path); /* false: it gives only names */
void kiln_read_coco(kiln_catalog *catalog, const char *path, kiln_split split);
void kiln_read_folder(kiln_catalog *catalog, const char *folder);

/* folder.c: a folder's own lists and images, whatever .data or .yaml files it holds. */
void kiln_read_folder_contents(kiln_catalog *catalog, const char *folder);
void kiln_add_image_folder(kiln_catalog *catalog, const char *folder, kiln_split split);

/* class_folders.c: false, with nothing added, unless `files`, which are those under `folder`, are
 * sorted into folders by class. */
bool kiln_add_class_folders(kiln_catalog *catalog, const char *folder, const kiln_strings *files);

/* class_paths.c: gives each entry the one of `labels`, the lines of `file`, that its path holds
 * below `home`. */
void kiln_label_by_paths(kiln_catalog *catalog, const kiln_strings *labels, const char *file,
                         const char *home);
bool kiln_entries_have_boxes(const kiln_catalog *catalog); /* by a sample of them */

/* coco.c: the split in the file's name or else in its folder's, or KILN_SPLITS. */
kiln_split kiln_split_of_coco(const char *path);

/* classes.c. State the count, if there is one, before the names. */
void kiln_state_classes(kiln_catalog *catalog, const char *count, const char *file, int line);
void kiln_add_class_name(kiln_catalog *catalog, const char *name);
/* A copy to free, or NULL: composed, and as a names file would give it back. */
char *kiln_tidy_class_name(const char *name);
void kiln_finish_names(kiln_catalog *catalog, const char *file);
void kiln_read_class_names(kiln_catalog *catalog, const char *path);
/* Counts the classes from the labels if nothing states them, and numbers those without names. */
void kiln_complete_classes(kiln_catalog *catalog);

/* inspect.c: reads each entry's image and labels. */
void kiln_inspect_entries(kiln_catalog *catalog, bool decode, int threads);

/* splits.c: holds out images for validation, and finds the faults of the set as a whole. */
void kiln_settle_splits(kiln_catalog *catalog, const char *path);
