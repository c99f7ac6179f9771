/* Many allocations that are freed together. A zeroed arena is empty. */
#pragma once

#include "base/list.h"

typedef KILN_LIST(void *) kiln_arena;

/* Zeroed; NULL if memory ran out. */
void *kiln_arena_take(kiln_arena *arena, size_t count, size_t item_size);
void kiln_arena_release(kiln_arena *arena);
