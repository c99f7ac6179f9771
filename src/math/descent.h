/* SGD, AdaGrad, RMSProp, Adam and AdamW as one rule, which the host specialises for each step. */
#pragma once

#include "base/common.h"

#include <math.h>

/* With g = gradient + decay weight:
 *   squares  = keep_squares squares + add_squares g^2
 *   scale    = 1 / (sqrt(squares) unbias + epsilon), or 1 without squares
 *   velocity = momentum velocity + push g, where g is scaled if `scales_first`
 *   weight   = (1 - shrink) weight - rate velocity, where velocity is scaled otherwise */
typedef struct kiln_descent {
    double rate, decay, shrink;
    double momentum, push;
    double keep_squares, add_squares, unbias, epsilon;
    double tracking; /* how far a running statistic moves towards the batch's */
    bool scales_first;
} kiln_descent;

typedef struct kiln_descending {
    double weight, velocity, squares;
} kiln_descending;

/* `decays` is a factor on both kinds of weight decay. */
KILN_INLINE void kiln_descend(const kiln_descent *d, double decays, double gradient,
                              kiln_descending *x)
{
    const double g = gradient + decays * d->decay * x->weight;
    x->squares = d->keep_squares * x->squares + d->add_squares * g * g;
    const double scale = d->add_squares > 0 ? 1 / (sqrt(x->squares) * d->unbias + d->epsilon) : 1;
    x->velocity = d->momentum * x->velocity + d->push * g * (d->scales_first ? scale : 1);
    x->weight = (1 - decays * d->shrink) * x->weight -
                d->rate * x->velocity * (d->scales_first ? 1 : scale);
}
