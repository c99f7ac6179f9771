/* Keeps the images and labels that training draws on the device. A set that fits is decoded once
 * and stays there; a larger one streams. The samples are the same either way. */
#pragma once

#include "math/augment.h"
#include "runtime/ragged.h"
#include "train/ranks.h"

#include <kiln/image.h>

typedef struct kiln_supply kiln_supply;

typedef struct kiln_supply_options {
    const kiln_sample *samples;
    size_t count;
    /* Stands in for every sample's file if it is not NULL. */
    const kiln_image *stand_in;
    kiln_augmentation augmentation;
    uint64_t seed;
    int first_step, last_step; /* that will be asked for, in order */
    bool stream;
    kiln_crowd crowd; /* that shares the memory */
} kiln_supply_options;

kiln_status kiln_supply_create(kiln_device *device, const kiln_supply_options *options,
                               kiln_supply **out, kiln_error *err);
void kiln_supply_free(kiln_supply *supply);

bool kiln_supply_streams(const kiln_supply *supply);

/* The most device memory that drawing `count` samples at a time will yet take. */
size_t kiln_supply_bytes(const kiln_supply *supply, int count);

/* Says which of each step's samples will be drawn, once, before any is. */
kiln_status kiln_supply_begin(kiln_supply *supply, kiln_portion samples, kiln_error *err);

/* Queues what `count` samples from number `first` of the step need, and gives each
 * KILN_SCENE_LAYERS indices into the two arrays below. */
kiln_status kiln_supply_draw(kiln_supply *supply, int step, int first, int count, int32_t *picks,
                             kiln_error *err);

const kiln_ragged *kiln_supply_frames(const kiln_supply *supply);
const kiln_ragged *kiln_supply_labels(const kiln_supply *supply);
