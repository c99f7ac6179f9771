/* Small tools that every folder uses. */
#pragma once

#include <kiln/types.h>

/* Marks functions that GPU code calls too; the GPU back end defines it first. */
#ifndef KILN_INLINE
#define KILN_INLINE static inline
#endif

#define KILN_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KILN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KILN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KILN_CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define KILN_ROUND_UP(a, b) (KILN_CEIL_DIV(a, b) * (b))

/* Returns from the calling function if `call` fails. */
#define KILN_TRY(call)                                                                             \
    do {                                                                                           \
        const kiln_status tried_ = (call);                                                         \
        if (tried_) return tried_;                                                                 \
    } while (0)
