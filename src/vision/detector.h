/* What the rest of the library may ask a detector. */
#pragma once

#include <kiln/detect.h>

const kiln_model *kiln_detector_model(const kiln_detector *detector);
int kiln_detector_batch(const kiln_detector *detector);
int kiln_detector_threads(const kiln_detector *detector);
