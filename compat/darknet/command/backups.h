/* The weights that training writes into the `backup` folder, under Darknet's names. */
#pragma once

#include "command/commands.h"
#include "data/listing.h"

typedef struct backups {
    const char *folder;
    kiln_path base;      /* the cfg's name up to its first dot */
    int numbered, last;  /* steps between saves */
    bool last_is_stated; /* if not, _last is saved less often where that would slow training */
    double next_last_time;
    const char *start;    /* the weights that the run goes on from, or NULL */
    kiln_strings written; /* paths that are this run's to replace */
    kiln_path earlier;    /* where another run's files were moved; empty until there are any */
} backups;

/* Proves that the folder takes files. `numbered` is the default for saveweights. */
kiln_status backups_open(const request *r, const kiln_data_file *data, int numbered, backups *out,
                         kiln_error *err);
void backups_close(backups *b);

bool backups_due(const backups *b, int step);

/* Saves BASE_last, and BASE_N and BASE_final if this is their step. */
kiln_status backups_save_step(backups *b, const kiln_model *model, int step, kiln_error *err);

/* Saves BASE_`suffix`.weights. */
kiln_status backups_save(backups *b, const kiln_model *model, const char *suffix, kiln_error *err);
kiln_status backups_path(const backups *b, const char *suffix, kiln_path *out, kiln_error *err);
