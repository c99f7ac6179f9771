#include "formats/onnx/arena.h"

#include <stdlib.h>

void *kiln_arena_take(kiln_arena *arena, size_t count, size_t item_size)
{
    if (!KILN_RESERVE(*arena, arena->count + 1)) return nullptr;
    return arena->items[arena->count++] = calloc(KILN_MAX(count, 1), item_size);
}

void kiln_arena_release(kiln_arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->items[i]);
    free((void *)arena->items);
    *arena = (kiln_arena){};
}
