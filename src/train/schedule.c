#include "train/schedule.h"

#include "math/random.h"

static double sgdr_rate(const kiln_schedule *s, int step)
{
    int64_t start = 0, length = KILN_MAX(s->sgdr_cycle, 1);
    for (; start + length < step; length *= KILN_MAX(s->sgdr_mult, 1))
        start += length;
    const double fall = (1 + cos(M_PI * (double)(step - start) / (double)length)) / 2;
    return s->learning_rate_min + (s->learning_rate - s->learning_rate_min) * fall;
}

double kiln_rate_at(const kiln_schedule *s, uint64_t seed, int step)
{
    double rate = s->learning_rate;
    if (step < s->burn_in) return rate * pow((double)step / s->burn_in, s->power);
    kiln_random random = kiln_random_stream(seed, KILN_FOR_SCHEDULE, step, 0);
    switch (s->policy) {
    case KILN_POLICY_STEPS:
        for (int i = 0; i < s->step_count && s->steps[i] <= step; i++)
            rate *= s->scales[i];
        return rate;
    case KILN_POLICY_POLY: return rate * pow(1 - (double)step / s->max_batches, s->power);
    case KILN_POLICY_STEP: return rate * pow(s->scale, floor((double)step / s->step));
    case KILN_POLICY_EXP: return rate * pow(s->gamma, step);
    case KILN_POLICY_SIGMOID: return rate / (1 + exp(s->gamma * (step - s->step)));
    case KILN_POLICY_SGDR: return sgdr_rate(s, step);
    case KILN_POLICY_RANDOM: return rate * pow(kiln_random_uniform(&random, 0, 1), s->power);
    default: return rate;
    }
}

/* Darknet goes on for 1,000 steps after the swap; a run too short for that ends with it. */
int kiln_average_due(const kiln_recipe *recipe)
{
    const int steps = recipe->schedule.max_batches;
    return recipe->ema_alpha == 0 ? 0 : steps >= 10000 ? steps - 1000 : steps;
}

/* How far one pass moves a running statistic. At Darknet's 0.01 a variance that starts at 0 is
 * still a third too small after 100 passes. A fresh one takes the first batch whole, then follows
 * the last tenth of the run until that is slower. */
static double pace(bool fresh, int step, int pass, int passes)
{
    return fmax(0.01, fresh ? 10 / ((double)(step - 1) * passes + pass + 10) : 0);
}

/* How much of a statistic's value outlasts the step's passes from `first` on. */
static double outlasting(bool fresh, int step, int first, int passes)
{
    double kept = 1;
    for (int pass = first; pass < passes; pass++)
        kept *= 1 - pace(fresh, step, pass, passes);
    return kept;
}

static float share_of_pass(bool fresh, int step, int pass, int passes)
{
    return (float)(pace(fresh, step, pass, passes) * outlasting(fresh, step, pass + 1, passes) /
                   (1 - outlasting(fresh, step, 0, passes)));
}

kiln_controls kiln_pass_controls(const kiln_recipe *recipe, uint64_t seed, int step, int pass,
                                 int passes)
{
    return (kiln_controls){
        .seed = seed,
        .step = step,
        .first_sample = pass * (recipe->batch / passes),
        .tracking = share_of_pass(false, step, pass, passes),
        .fresh_tracking = share_of_pass(true, step, pass, passes),
        .gathers = true,
    };
}

kiln_controls kiln_step_controls(const kiln_recipe *recipe, uint64_t seed, int step, int passes)
{
    const int averaged = step - recipe->schedule.max_batches / 2;
    const bool averages = averaged > 0 && step <= kiln_average_due(recipe);
    const double rate = kiln_rate_at(&recipe->schedule, seed, step);
    kiln_controls c = {
        .step = step,
        .rate = (float)(rate / recipe->batch),
        .momentum = recipe->momentum,
        .decay = recipe->decay * (float)recipe->batch,
        .tracking = (float)(1 - outlasting(false, step, 0, passes)),
        .fresh_tracking = (float)(1 - outlasting(true, step, 0, passes)),
        .averaging = averages ? fmaxf(1 - recipe->ema_alpha, 1 / (float)averaged) : 0,
    };
    if (!recipe->adam.used) return c;
    c.momentum = recipe->adam.b1;
    c.smoothing = recipe->adam.b2;
    c.epsilon = recipe->adam.eps;
    c.rate = (float)(rate / (1 - pow(c.momentum, step)));
    c.unbias = (float)(1 / sqrt(1 - pow(c.smoothing, step)));
    return c;
}

kiln_size kiln_size_at(const kiln_model *model, uint64_t seed, int step)
{
    const kiln_recipe *recipe = &model->recipe;
    const kiln_size own = {model->info.width, model->info.height};
    if (recipe->random <= 1) return own;
    const int draw = (step - 1) / 10, steps = recipe->schedule.max_batches;
    kiln_random random = kiln_random_stream(seed, KILN_FOR_SIZES, draw, 0);
    const bool largest = draw == 0 || 10 * draw >= steps - KILN_MIN(100, steps / 10);
    const float factor = largest ? recipe->random : kiln_random_factor(&random, recipe->random);
    const int unit = recipe->resize_step;
    const kiln_size size = {(int)lroundf(factor * (float)own.width / (float)unit + 1) * unit,
                            (int)lroundf(factor * (float)own.height / (float)unit + 1) * unit};
    return factor < 1 && (size.width > own.width || size.height > own.height) ? own : size;
}
