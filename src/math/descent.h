/* SGD, AdaGrad, RMSProp, Adam and AdamW as one rule, which the host specialises for each step. */
#pragma once

#include "math/activation.h"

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
    kiln_real weight, velocity, squares;
} kiln_descending;

/* `decays` is a factor on both kinds of weight decay. */
KILN_HOT kiln_descending kiln_descend(const kiln_descent *d, kiln_real decays, kiln_real gradient,
                                      kiln_descending x)
{
    const kiln_real g = gradient + decays * KILN_R(d->decay) * x.weight;
    x.squares = KILN_R(d->keep_squares) * x.squares + KILN_R(d->add_squares) * g * g;
    const kiln_real scale =
        d->add_squares > 0 ? 1 / (KILN_SQRT(x.squares) * KILN_R(d->unbias) + KILN_R(d->epsilon))
                           : 1;
    x.velocity =
        KILN_R(d->momentum) * x.velocity + KILN_R(d->push) * g * (d->scales_first ? scale : 1);
    x.weight -= decays * KILN_R(d->shrink) * x.weight +
                KILN_R(d->rate) * x.velocity * (d->scales_first ? 1 : scale);
    return x;
}
