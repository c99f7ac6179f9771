/* The limits on a Darknet model, all far above real use. docs/models.md lists them. */
#pragma once

enum {
    KILN_MAX_CFG_BYTES = 4 << 20,
    KILN_MAX_SECTION_KEYS = 256,
    KILN_MAX_LAYERS = 4096,
    KILN_MAX_SOURCES = 64,   /* of a route or a shortcut */
    KILN_MAX_SIDE = 16384,   /* of the input */
    KILN_MAX_CROP = 1 << 20, /* min_crop and max_crop */
    KILN_MAX_CHANNELS = 1 << 20,
    KILN_MAX_WINDOW = 1024, /* size, stride, dilation and padding */
    KILN_MAX_CLASSES = 30000,
    KILN_MAX_BOXES = 10000, /* in a training image */
    KILN_MAX_BATCH = 65536,
    KILN_MAX_PARAMETERS = 2000000000,
};
