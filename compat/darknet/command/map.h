/* The report of `detector map`, which training prints too. */
#pragma once

#include "command/commands.h"

kiln_status report_map(const request *r, const kiln_data_file *data, const kiln_dataset *dataset,
                       kiln_detector *detector, double *map, kiln_error *err);
