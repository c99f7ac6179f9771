#include "train/sequential/policy.h"

enum { DEFAULT_BATCH = 32 };
#define STATISTICS_MOMENTUM 0.1
#define LEAST_GAIN 1e-4 /* as a share of the best loss */

static const kiln_optimiser_options defaults[] = {
    [KILN_SGD] = {.rate = 1e-3},
    [KILN_ADAGRAD] = {.rate = 1e-2, .epsilon = 1e-10},
    [KILN_RMSPROP] = {.rate = 1e-2, .smoothing = 0.99, .epsilon = 1e-8},
    [KILN_ADAM] = {.rate = 1e-3, .momentum = 0.9, .smoothing = 0.999, .epsilon = 1e-8},
    [KILN_ADAMW] =
        {.rate = 1e-3, .momentum = 0.9, .smoothing = 0.999, .epsilon = 1e-8, .weight_decay = 1e-2},
};

kiln_status kiln_settle_options(kiln_fit_options *options, kiln_error *err)
{
    kiln_optimiser_options *o = &options->optimiser;
    kiln_rate_schedule *s = &options->schedule;
    if ((unsigned)o->method > KILN_ADAMW || (unsigned)s->policy > KILN_RATE_PLATEAU)
        return kiln_fail(err, KILN_INVALID, "there is no such optimiser or rate policy");
    if (options->epochs < 0 || s->epochs < 0 || s->warm_up_steps < 0)
        return kiln_fail(err, KILN_INVALID, "a number of epochs or steps is negative");
    if (options->resume && !options->folder)
        return kiln_fail(err, KILN_INVALID, "resuming needs the folder of the checkpoint");
    const kiln_optimiser_options *usual = &defaults[o->method];
    const struct {
        const char *name;
        double *value, usual, limit;
    } numbers[] = {
        {"rate", &o->rate, usual->rate, INFINITY},
        {"momentum", &o->momentum, usual->momentum, 1},
        {"smoothing", &o->smoothing, usual->smoothing, 1},
        {"epsilon", &o->epsilon, usual->epsilon, INFINITY},
        {"weight decay", &o->weight_decay, usual->weight_decay, INFINITY},
        {"schedule's factor", &s->factor, 0.1, 1},
        {"schedule's minimum", &s->minimum, 0, INFINITY},
    };
    for (int i = 0; i < KILN_LENGTH(numbers); i++) {
        const double value = *numbers[i].value;
        if (!(value >= 0 && value < numbers[i].limit))
            return kiln_fail(err, KILN_INVALID, "the %s must be from 0 up to %g, not %g",
                             numbers[i].name, numbers[i].limit, value);
        if (value == 0) *numbers[i].value = numbers[i].usual;
    }
    s->epochs = KILN_MAX(s->epochs, 1);
    options->epochs = KILN_MAX(options->epochs, 1);
    if (!options->batch) options->batch = DEFAULT_BATCH;
    return KILN_OK;
}

kiln_schedule kiln_schedule_of(const kiln_fit_options *options, int steps_per_epoch)
{
    static const kiln_policy policies[KILN_RATE_PLATEAU + 1] = {
        [KILN_RATE_STEP] = KILN_POLICY_STEP,
        [KILN_RATE_LINEAR] = KILN_POLICY_POLY,
        [KILN_RATE_COSINE] = KILN_POLICY_SGDR};
    const kiln_rate_schedule *s = &options->schedule;
    const int steps = options->epochs * steps_per_epoch;
    return (kiln_schedule){
        .policy = policies[s->policy],
        .max_batches = steps,
        .burn_in = s->warm_up_steps,
        .learning_rate = options->optimiser.rate,
        .learning_rate_min = s->minimum,
        .power = 1,
        .scale = s->factor,
        .step = KILN_MIN(s->epochs, options->epochs) * steps_per_epoch,
        .sgdr_cycle = steps,
    };
}

kiln_descent kiln_descent_at(const kiln_optimiser_options *o, double rate, int step)
{
    kiln_descent d = {.rate = rate,
                      .decay = o->weight_decay,
                      .momentum = o->momentum,
                      .push = 1,
                      .unbias = 1,
                      .epsilon = o->epsilon,
                      .tracking = STATISTICS_MOMENTUM};
    if (o->method == KILN_SGD) return d;
    d.keep_squares = o->method == KILN_ADAGRAD ? 1 : o->smoothing;
    d.add_squares = o->method == KILN_ADAGRAD ? 1 : 1 - o->smoothing;
    d.scales_first = o->method == KILN_ADAGRAD || o->method == KILN_RMSPROP;
    if (d.scales_first) return d;
    d.push = 1 - o->momentum;
    d.rate /= 1 - pow(o->momentum, step);
    d.unbias = 1 / sqrt(1 - pow(o->smoothing, step));
    if (o->method == KILN_ADAM) return d;
    d.shrink = rate * o->weight_decay;
    d.decay = 0;
    return d;
}

double kiln_plateau_rate(kiln_plateau *plateau, const kiln_rate_schedule *schedule, double rate,
                         double loss)
{
    if (loss < plateau->best * (1 - LEAST_GAIN)) {
        *plateau = (kiln_plateau){loss, 0};
        return rate;
    }
    if (++plateau->waited < schedule->epochs) return rate;
    plateau->waited = 0;
    return fmin(rate, fmax(rate * schedule->factor, schedule->minimum));
}
