/* The syntax of a .cfg file: sections of keys and values, and the text that they came from. */
#pragma once

#include "base/list.h"
#include "base/text.h"

#include <stdio.h>

typedef struct kiln_cfg_entry {
    char *key, *value; /* without blanks or a comment */
    int line;          /* 0 if kiln_cfg_set() added it */
    bool commented;    /* a comment follows the value */
    bool changed;
} kiln_cfg_entry;

typedef struct kiln_cfg_section {
    char *name;
    int line;
    KILN_LIST(kiln_cfg_entry) entries; /* of a repeated key, only the first */
} kiln_cfg_section;

typedef struct kiln_cfg {
    char *path; /* for messages */
    kiln_lines source;
    KILN_LIST(const char *) lines;
    KILN_LIST(kiln_cfg_section) sections; /* [net], then the layers; there is at least one */
} kiln_cfg;

/* Reads the file at `path`, or `text` under that name if it is not NULL.
 * The caller releases *out, also after a failure. */
kiln_status kiln_cfg_read(const char *path, const char *text, const kiln_notices *notices,
                          kiln_cfg *out, kiln_error *err);
void kiln_cfg_release(kiln_cfg *cfg);

static inline int kiln_cfg_layers(const kiln_cfg *cfg)
{
    return (int)cfg->sections.count - 1;
}

/* Layer -1 is [net]. */
static inline kiln_cfg_section *kiln_cfg_layer(const kiln_cfg *cfg, int layer)
{
    return &cfg->sections.items[layer + 1];
}

/* NULL if the section lacks the key. */
kiln_cfg_entry *kiln_cfg_find(const kiln_cfg_section *section, const char *key);

/* Changes or adds a key. */
kiln_status kiln_cfg_set(kiln_cfg_section *section, const char *key, const char *value,
                         kiln_error *err);

/* Writes the text as it was read, but for the values that were set, and in a form that Darknet
 * reads the same way: LF line endings, and no comment on the line of a name. */
void kiln_cfg_write(const kiln_cfg *cfg, FILE *stream);
