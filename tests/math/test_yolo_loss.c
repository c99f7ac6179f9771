/* Holds the YOLO loss to an independent implementation, with every key, different images in a
 * batch and several boxes in a cell. */
#include "darknet_loss.h"
#include "math/yolo_loss.h"
#include "support/devices.h"
#include "support/graphs.h"
#include "support/scenery.h"

#include <stdlib.h>

enum { ROUNDS = 200, BATCH = 3, MOST_BOXES = 10 };
enum { RAW, LABELS, COUNTS, CLASS_WEIGHTS };

static void build(kiln_graph *g, const lesson *l, bool weighted)
{
    kiln_graph_init(g);
    const kiln_head *head = l->head;
    const kiln_value raw = kiln_graph_input(
        g, KILN_F32, KILN_SHAPE(BATCH, head->slots * (5 + head->classes), l->rows, l->columns));
    kiln_truth truth;
    truth.labels = kiln_graph_input(g, KILN_I32, KILN_SHAPE(BATCH, MOST_BOXES, 5));
    truth.counts = kiln_graph_input(g, KILN_I32, KILN_SHAPE(BATCH));
    const kiln_value weights =
        weighted ? kiln_graph_input(g, KILN_F32, KILN_SHAPE(head->classes)) : KILN_NONE;
    const kiln_head_loss loss = kiln_head_loss_of(g, raw, truth, weights, KILN_NONE, head, l->keys);
    kiln_graph_output(g, loss.gradient);
    kiln_graph_output(g, loss.terms);
}

static test_values make_inputs(const kiln_graph *g, const kiln_head *head, kiln_random *dice)
{
    const test_values inputs = test_inputs_for(g, dice);
    float *raw = inputs.at[RAW].data;
    for (int64_t i = 0; i < kiln_count(&inputs.at[RAW]); i++) {
        /* Class scores lie on both sides of 0.25. */
        if (i % (5 + head->classes) >= 5) raw[i] = 2 * raw[i] - 1.5f;
        if (head->new_coords) raw[i] = 1 / (1 + expf(-raw[i]));
    }
    test_some_labels(dice, head->classes, inputs.at[LABELS].data, BATCH * MOST_BOXES);
    for (int n = 0; n < BATCH; n++)
        kiln_store(&inputs.at[COUNTS], n, test_between(dice, 0, MOST_BOXES));
    for (int c = 0; inputs.count > CLASS_WEIGHTS && c < head->classes; c++)
        kiln_store(&inputs.at[CLASS_WEIGHTS], c, kiln_random_uniform(dice, 1, 3));
    return inputs;
}

/* Fills in the deltas of the whole batch, and returns the loss that Darknet prints. */
static double expect(lesson *l, const test_values *inputs, double *deltas)
{
    const int64_t count = kiln_count(&inputs->at[RAW]);
    l->class_weights = inputs->at[CLASS_WEIGHTS].data;
    for (int64_t n = 0; n < BATCH; n++) {
        l->raw = (const float *)inputs->at[RAW].data + n * (count / BATCH);
        l->deltas = deltas + n * (count / BATCH);
        work_out_deltas(l, (const kiln_label *)inputs->at[LABELS].data + n * MOST_BOXES,
                        (int)kiln_load(&inputs->at[COUNTS], n));
    }
    const bool mse = l->keys->iou_loss == KILN_SQUARED_ERROR;
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        if (mse || i % (5 + l->head->classes) >= 4) squares += deltas[i] * deltas[i];
    return mse ? squares
               : l->keys->obj_normalizer * squares +
                     l->keys->iou_normalizer * l->misfit / KILN_MAX(l->positives, 1);
}

static void check(const test_values *got, const lesson *l, const double *deltas, double printed,
                  int round)
{
    for (int64_t i = 0; i < kiln_count(&got->at[0]); i++) {
        const double expected = -l->keys->delta_normalizer * deltas[i],
                     value = kiln_load(&got->at[0], i);
        assert_that(fabs(value - expected) <= 1e-4 * (1 + fabs(expected)),
                    "round %d, box loss %d: field %d of prediction %d is %g, not %g", round,
                    l->keys->iou_loss, (int)(i % (5 + l->head->classes)),
                    (int)(i / (5 + l->head->classes)), value, expected);
    }
    const double loss = kiln_printed_loss(l->head->kind, l->keys, got->at[1].data);
    assert_that(fabs(loss / printed - 1) <= 1e-5, "round %d: the loss is %g, not %g", round, loss,
                printed);
}

static void the_loss_follows_darknets_rules(void **state)
{
    const test_devices *devices = *state;
    lesson seen = {};
    for (int round = 0; round < ROUNDS; round++) {
        kiln_random dice = test_dice(0, round);
        const int rows = test_between(&dice, 2, 6), columns = test_between(&dice, 2, 7);
        const kiln_head head = test_some_head(&dice, rows, columns);
        const kiln_yolo_loss keys = test_some_loss(&dice);
        lesson l = {&head, &keys, .rows = rows, .columns = columns};
        kiln_graph g;
        build(&g, &l, round % 3 == 0);
        test_values inputs = make_inputs(&g, &head, &dice);
        double *deltas = calloc(kiln_count(&inputs.at[RAW]), sizeof *deltas);
        assert_that(deltas, "out of memory");
        const double printed = expect(&l, &inputs, deltas);
        for (int d = 0; d < devices->count; d++) {
            kiln_plan *plan =
                test_plan(&g, nullptr, devices->at[d], (kiln_plan_options){KILN_F32, true});
            test_values got = test_run_plan(plan, &g, devices->at[d], &inputs);
            check(&got, &l, deltas, printed, round);
            test_values_release(&got);
            kiln_plan_free(plan);
        }
        seen.second_hits += l.second_hits;
        seen.ignored += l.ignored;
        seen.near_truths += l.near_truths;
        free(deltas);
        test_values_release(&inputs);
        kiln_graph_release(&g);
    }
    assert_true(seen.second_hits > 50 && seen.ignored > 50 && seen.near_truths > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_loss_follows_darknets_rules)};
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
