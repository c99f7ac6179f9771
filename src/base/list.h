/* Arrays that grow. A zeroed list is empty; free(list.items) frees one. */
#pragma once

#include "base/common.h"

#define KILN_LIST(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

bool kiln_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_size);

/* Both are false if memory ran out, and the list is then unchanged. */
#define KILN_RESERVE(list, wanted)                                                                 \
    kiln_grow(&(list).items, &(list).capacity, wanted, sizeof(typeof(*(list).items)))
#define KILN_PUSH(list, ...)                                                                       \
    (KILN_RESERVE(list, (list).count + 1) && ((list).items[(list).count++] = (__VA_ARGS__), true))
