#include "backend/cpu/kernels/epilogue.h"

HOT void activate_all(kiln_activation f, vec *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = activate(f, values[i]);
}

void kiln_activate_vectors(const kiln_activation *f, vec *values, int count)
{
    WITH_ACTIVATION(*f, activate_all, values, count)
}
