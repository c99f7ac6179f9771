/* Reads one section's values by type. The first failure sticks, and a read that fails gives its
 * fallback, so a section can read all its keys and look at `status` once. */
#pragma once

#include "formats/darknet/cfg.h"

enum { KILN_MAX_KNOWN_KEYS = 96 };

typedef struct kiln_keys {
    const kiln_cfg *cfg;
    const kiln_cfg_section *section;
    const kiln_notices *notices; /* may be NULL */
    kiln_error *obstacle;        /* gets the first reason not to train; may be NULL */
    /* A key is known by being asked for, so that no second list of them can fall out of date. */
    const char *known[KILN_MAX_KNOWN_KEYS];
    int known_count;
    kiln_status status;
    kiln_error error;
} kiln_keys;

/* Layer -1 is [net]. */
kiln_keys kiln_keys_of(const kiln_cfg *cfg, int layer);
kiln_status kiln_keys_check(const kiln_keys *keys, kiln_error *err);

/* Each message gets the file, the section and the line of `key`; the section's own line if `key` is
 * NULL or absent. */
void kiln_key_fail(kiln_keys *keys, const char *key, kiln_status status, const char *format, ...)
    KILN_PRINTF(4);
void kiln_key_notify(const kiln_keys *keys, const char *key, const char *format, ...)
    KILN_PRINTF(3);
void kiln_key_obstacle(const kiln_keys *keys, const char *key, const char *format, ...)
    KILN_PRINTF(3);

bool kiln_key_present(kiln_keys *keys, const char *key);
void kiln_key_require(kiln_keys *keys, const char *key);

int kiln_key_int(kiln_keys *keys, const char *key, int fallback, int least, int most);
double kiln_key_real(kiln_keys *keys, const char *key, double fallback, double least, double most);
bool kiln_key_flag(kiln_keys *keys, const char *key, bool fallback);

/* Both return the list's length, which is 0 if the key is absent or wrong. */
int kiln_key_ints(kiln_keys *keys, const char *key, int *out, int capacity, int least, int most);
int kiln_key_reals(kiln_keys *keys, const char *key, double *out, int capacity, double least,
                   double most);

/* An array of names, or of structures that each begin with one. */
typedef struct kiln_words {
    const void *rows;
    int count;
    size_t row_size;
} kiln_words;

#define KILN_WORDS_OF(array) ((kiln_words){array, KILN_LENGTH(array), sizeof(array)[0]})
#define KILN_WORDS(...) KILN_WORDS_OF(((const char *const[]){__VA_ARGS__}))

/* The row of that name, or -1. */
int kiln_words_find(kiln_words words, const char *name);

/* "; did you mean 'NAME'?", or nothing if no name is close. */
typedef struct kiln_suggestion {
    char text[96];
} kiln_suggestion;
kiln_suggestion kiln_words_suggest(kiln_words words, const char *typed);

/* The row that the value names. */
int kiln_key_word(kiln_keys *keys, const char *key, kiln_words words, const char *fallback);

/* Keys that Darknet has and Kiln does not act on, by what they change where they are not 0. */
void kiln_keys_without_effect(kiln_keys *keys, kiln_words names);
void kiln_keys_against_training(kiln_keys *keys, kiln_words names);
void kiln_keys_unsupported(kiln_keys *keys, kiln_words names);

/* Gives a notice for each key that nothing has asked for. */
void kiln_keys_report_unknown(const kiln_keys *keys);
