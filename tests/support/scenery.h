/* Random detection heads, losses and labels. */
#pragma once

#include "math/settings.h"
#include "support/dice.h"

#include <kiln/dataset.h>

/* A [yolo] head on a map of `rows` x `columns` cells of 8 pixels. */
kiln_head test_some_head(kiln_random *dice, int rows, int columns);

/* These turn such a head into one of another kind. */
void test_make_gaussian(kiln_random *dice, kiln_head *head);
void test_make_region(kiln_random *dice, kiln_head *head);

/* Every key takes both its default and other values. */
kiln_yolo_loss test_some_loss(kiln_random *dice);

/* Boxes inside the image, many of which share their centre with the one before. */
void test_some_labels(kiln_random *dice, int classes, kiln_label *labels, int count);
