/* All of Kiln's public interface. */
#ifndef KILN_H
#define KILN_H

#include <kiln/autograd.h>
#include <kiln/classify.h>
#include <kiln/dataset.h>
#include <kiln/detect.h>
#include <kiln/device.h>
#include <kiln/export.h>
#include <kiln/image.h>
#include <kiln/layers.h>
#include <kiln/model.h>
#include <kiln/network.h>
#include <kiln/ragged.h>
#include <kiln/ranks.h>
#include <kiln/readers.h>
#include <kiln/stream.h>
#include <kiln/tensor.h>
#include <kiln/tiling.h>
#include <kiln/train.h>
#include <kiln/video.h>

#endif
