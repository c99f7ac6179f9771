/* The subcommands. `data` is the open .data file of those that have one. */
#pragma once

#include "command/request.h"
#include "common.h"

typedef kiln_status subcommand(const request *r, const kiln_data_file *data, kiln_error *err);

subcommand train, detector_test, detector_map, detector_valid, detector_demo, detector_calc_anchors,
    classifier_valid, classifier_predict, partial;
