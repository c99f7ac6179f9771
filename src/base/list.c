#include "base/list.h"

#include <stdlib.h>
#include <string.h>

bool kiln_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_size)
{
    void *items;
    memcpy(&items, items_address, sizeof items);
    if (items && wanted <= *capacity) return true;
    const size_t room = KILN_MAX(wanted, 2 * *capacity + 8);
    items = reallocarray(items, room, item_size);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = room;
    return true;
}
