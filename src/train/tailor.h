/* Fits a model's definition to a data set, so that users do no cfg arithmetic. */
#pragma once

#include <kiln/train.h>

/* Loads the model for a new run, with its heads sized for the data's classes and, if it is built
 * in, any anchors and its number of steps fitted to the data. */
kiln_status kiln_tailor_model(const kiln_dataset *dataset, kiln_device *device,
                              const kiln_train_options *options, kiln_model **out, kiln_error *err);

/* The model that the options name, or the default for the data and the device. */
const char *kiln_model_to_train(const kiln_dataset *dataset, const kiln_device *device,
                                const kiln_train_options *options);
