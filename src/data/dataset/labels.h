/* YOLO label files: where they are, and the boxes in them. */
#pragma once

#include "data/dataset/catalog.h"

/* `path` with its last "images" or "JPEGImages" folder renamed; false if it has none. */
bool kiln_mirror_in_labels(const char *path, const char *labels, kiln_path *out);

/* How many label files the image has, up to 2; `second` may be NULL. */
int kiln_find_label_files(const char *image, kiln_path *first, kiln_path *second);

/* Tells a label file from other text. */
bool kiln_starts_with_box(const char *path);

/* Fills the entry's `label_path` and `boxes`. */
void kiln_read_label_file(kiln_entry *entry);
