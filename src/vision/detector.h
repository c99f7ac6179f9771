/* What the rest of the library may ask a detector. */
#pragma once

#include "math/box.h"
#include "math/frame.h"

#include <kiln/detect.h>

const kiln_model *kiln_detector_model(const kiln_detector *detector);
int kiln_detector_batch(const kiln_detector *detector);
int kiln_detector_threads(const kiln_detector *detector);

/* From fractions of the network's input to fractions of the image that lies at `place` on it. */
kiln_box kiln_box_onto_image(const kiln_model_info *network, kiln_placement place,
                             const float *box);
