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

kiln_controls kiln_controls_at(const kiln_recipe *recipe, uint64_t seed, int step, int pass,
                               int passes)
{
    const int images = recipe->batch / passes, batch = images * passes;
    const int averaged = step - recipe->schedule.max_batches / 2;
    const bool last = pass + 1 == passes,
               averages = last && averaged > 0 && step <= kiln_average_due(recipe);
    /* At Darknet's 0.01 a variance that starts at 0 is still a third too small after 100 passes.
     * This takes the first batch whole, then follows the last tenth of the run until that is
     * slower. */
    const float fresh = 10 / ((float)(step - 1) * (float)passes + (float)pass + 10);
    return (kiln_controls){
        .seed = seed,
        .step = step,
        .first_sample = pass * images,
        .rate = (float)(kiln_rate_at(&recipe->schedule, seed, step) / batch),
        .momentum = recipe->momentum,
        .decay = recipe->decay * (float)batch,
        .tracking = 0.01f,
        .fresh_tracking = fmaxf(0.01f, fresh),
        .averaging = averages ? fmaxf(1 - recipe->ema_alpha, 1 / (float)averaged) : 0,
        .first_pass = pass == 0,
        .last_pass = last,
    };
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
