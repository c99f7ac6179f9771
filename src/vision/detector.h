/* What the rest of the library may ask a detector. */
#pragma once

#include "formats/model.h"
#include "math/box.h"
#include "math/frame.h"

#include <kiln/detect.h>

const kiln_model *kiln_detector_model(const kiln_detector *detector);
int kiln_detector_batch(const kiln_detector *detector);
int kiln_detector_threads(const kiln_detector *detector);

/* A runner's ending: each head's objectness and rows (see kiln_decoded), above a threshold. */
void kiln_decode_heads(kiln_graph *g, const kiln_model *model, const kiln_built *built);

/* From fractions of the network's input to fractions of the image that lies at `place` on it. */
kiln_box kiln_box_onto_image(const kiln_model_info *network, kiln_placement place,
                             const float *box);
