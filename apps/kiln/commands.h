/* The subcommands, each defined in the file of its name. */
#pragma once

#include "cli/command.h"

extern const command bench_command, check_command, classify_command, demo_command, detect_command,
    devices_command, eval_command, export_command, info_command, run_command, train_command;

#define MODEL_HELP                                                                                 \
    "MODEL is a folder that 'kiln train' wrote, a Darknet .cfg with its .weights and\n"            \
    ".names beside it, or an .onnx file.\n"

#define DATA_HELP                                                                                  \
    "DATA is a folder of images with YOLO labels, a Darknet .data file, an\n"                      \
    "Ultralytics data.yaml or a COCO .json. For a classifier it is a folder that\n"                \
    "holds a folder of images for each class, or a .data file with labels=.\n"
