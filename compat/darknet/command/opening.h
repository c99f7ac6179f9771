/* Turns a request and its .data file into Kiln's objects. */
#pragma once

#include "cli/setup.h"
#include "command/commands.h"
#include "data/listing.h"

/* The request's cfg and weights, with the class names that `data` gives if it gives any.
 * The caller frees *out, also after a failure. */
kiln_status open_model(const request *r, const kiln_data_file *data, kiln_weights_policy policy,
                       kiln_model **out, kiln_error *err);

/* The split that Darknet validates on: valid or, if the file names none, train. */
kiln_split validation_split(const kiln_data_file *data);

/* The train split if `trains`, and the validation split if `validates`, for the model's classes.
 * The caller frees what these two give, also after a failure. */
kiln_status open_dataset(const request *r, const kiln_data_file *data, const kiln_model *model,
                         bool trains, bool validates, kiln_dataset **out, kiln_error *err);
kiln_status open_validation(const request *r, const kiln_data_file *data, kiln_model **model,
                            kiln_dataset **dataset, kiln_error *err);

/* How many of a classifier's best classes count: -t, the file's `top`, or Darknet's default. */
kiln_status count_guesses(const request *r, const kiln_data_file *data, const kiln_model *model,
                          int *out, kiln_error *err);

/* Gives a setup that has its model a detector or a classifier to suit `image_count`. */
kiln_status start_model(const request *r, size_t image_count, detector_setup *setup,
                        kiln_error *err);

/* The list that `key` names. The caller frees *out, also after a failure. */
kiln_status read_list(const kiln_data_file *data, const char *key, kiln_strings *out,
                      kiln_error *err);

void announce_device(kiln_device *device);
