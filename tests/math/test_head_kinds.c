/* [Gaussian_yolo] and [region], from their keys to their deltas, against figures that Darknet gave
 * for the same inputs. */
#include "base/text.h"
#include "math/controls.h"
#include "math/yolo_loss.h"
#include "support/devices.h"
#include "support/graphs.h"
#include "support/models.h"

enum { BATCH = 2, ROWS = 3, COLUMNS = 4, CLASSES = 3, MOST_BOXES = 5 };
enum { RAW, LABELS, COUNTS, CONTROLS };
enum { GRADIENT, TERMS, OBJECTNESS, BOXES };

/* Three truths of the first image share a cell, and two of those a slot. */
static const kiln_label labels[BATCH][MOST_BOXES] = {
    {{0.4f, 0.45f, 0.3f, 0.35f, 0},
     {0.42f, 0.5f, 0.33f, 0.3f, 2},
     {0.38f, 0.55f, 0.6f, 0.7f, 1},
     {0.85f, 0.2f, 0.2f, 0.3f, 1},
     {0.15f, 0.8f, 0.28f, 0.36f, 2}},
    {{0.6f, 0.6f, 0.55f, 0.5f, 2}, {0.3f, 0.2f, 0.4f, 0.38f, 0}}};
static const int32_t counts[BATCH] = {5, 2};

typedef struct figures {
    const char *head;
    int step;
    double loss, deltas; /* the sum of delta number i times cos(i), in C order */
} figures;

#define GAUSSIAN "[Gaussian_yolo]\nmask=0,1\nnum=3\nanchors=1,1, 2,2, 4,3\n"
#define REGION "[region]\nnum=2\nanchors=1,1, 2,2\n"

static const figures cases[] = {
    {GAUSSIAN, 1, 620.6298, 18.56125},
    {GAUSSIAN "iou_loss=giou\niou_thresh=.213\niou_normalizer=.5\nuc_normalizer=.3\nscale_x_y=1."
              "2\nmax_delta=.6",
     1, 33.02623, 4.486118},
    {GAUSSIAN "objectness_smooth=1\nignore_thresh=.3\ntruth_thresh=.45\nobj_normalizer=.4\nlabel_"
              "smooth_eps=.1",
     1, 636.1437, 19.25596},
    {GAUSSIAN "yolo_point=left_top\ncounters_per_class=9,4,6\ncls_normalizer=.5", 1, 1901.716,
     8.644465},
    {GAUSSIAN "yolo_point=right_bottom\niou_loss=ciou", 1, 1099.45, 12.44167},
    {REGION "softmax=1\nbias_match=1\nrescore=1\nobject_scale=5\nthresh=.3", 6399, 11.65861,
     0.4809915},
    {REGION "softmax=1\nbias_match=1\nrescore=1\nobject_scale=5\nthresh=.3", 6400, 11.65524,
     0.5480957},
    {REGION "softmax=1\nfocal_loss=1\nclass_scale=2", 1, 11.75323, 0.4410794},
    {REGION "coord_scale=3\nnoobject_scale=.5", 1, 47.07967, 0.5246103},
};

static int channels_of(const char *head)
{
    return 2 * ((strstr(head, "Gaussian") ? 9 : 5) + CLASSES);
}

static float raw_value(int i)
{
    return sinf(1.7f * (float)(i * i % 101)) * 0.9f;
}

/* Of element number `i` in C order. */
static int64_t offset_of(const kiln_view *map, int i)
{
    const int64_t plane = i / (ROWS * COLUMNS), channels = map->shape.dims[1];
    return kiln_offset4(map, plane / channels, plane % channels, i / COLUMNS % ROWS, i % COLUMNS);
}

static test_text cfg_of(const char *head)
{
    test_text cfg;
    kiln_format(cfg.text, sizeof cfg.text,
                "[net]\nbatch=%d\nwidth=%d\nheight=%d\nchannels=%d\n%s\nclasses=%d\n", BATCH,
                COLUMNS, ROWS, channels_of(head), head, CLASSES);
    return cfg;
}

static test_values run(kiln_device *device, const char *section, int step, kiln_built_head *head)
{
    kiln_error err;
    kiln_model *model =
        test_model(cfg_of(section).text, (kiln_model_options){.policy = KILN_WEIGHTS_START});
    kiln_graph g;
    kiln_graph_init(&g);
    const kiln_value raw =
        kiln_graph_input(&g, KILN_F32, KILN_SHAPE(BATCH, channels_of(section), ROWS, COLUMNS));
    kiln_truth truth;
    truth.labels = kiln_graph_input(&g, KILN_I32, KILN_SHAPE(BATCH, MOST_BOXES, 5));
    truth.counts = kiln_graph_input(&g, KILN_I32, KILN_SHAPE(BATCH));
    const kiln_value controls = kiln_graph_input(&g, KILN_U8, KILN_SHAPE(sizeof(kiln_controls)));
    kiln_built built;
    assert_ok(kiln_model_build(model, &g, &(kiln_build_request){raw, controls}, &built, &err));
    *head = built.heads[0];
    const kiln_head_loss loss =
        kiln_head_loss_of(&g, raw, truth, head->class_weights, controls, &head->head, &head->loss);
    const kiln_decoded decoded =
        kiln_head_decode(&g, raw, kiln_fill(&g, KILN_F32, KILN_SHAPE(1), 0), &head->head);
    const kiln_value outputs[] = {loss.gradient, loss.terms, decoded.objectness, decoded.rows};
    for (int i = 0; i < KILN_LENGTH(outputs); i++)
        kiln_graph_output(&g, outputs[i]);

    kiln_random dice = test_dice(0, 0);
    test_values inputs = test_inputs_for(&g, &dice);
    for (int i = 0; i < kiln_count(&inputs.at[RAW]); i++)
        kiln_store(&inputs.at[RAW], offset_of(&inputs.at[RAW], i), raw_value(i));
    memcpy(inputs.at[LABELS].data, labels, sizeof labels);
    memcpy(inputs.at[COUNTS].data, counts, sizeof counts);
    *(kiln_controls *)inputs.at[CONTROLS].data = (kiln_controls){.step = step};
    kiln_plan *plan = test_plan(&g, &model->params, device, (kiln_plan_options){KILN_F32, true});
    const test_values results = test_run_plan(plan, &g, device, &inputs);
    kiln_plan_free(plan);
    test_values_release(&inputs);
    kiln_built_release(&built);
    kiln_graph_release(&g);
    kiln_model_free(model);
    return results;
}

static void deltas_are_darknets(void **state)
{
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++)
        for (const figures *c = cases; c < cases + KILN_LENGTH(cases); c++) {
            kiln_built_head head;
            test_values got = run(devices->at[d], c->head, c->step, &head);
            const double loss = kiln_printed_loss(head.head.kind, &head.loss, got.at[TERMS].data);
            double deltas = 0;
            for (int i = 0; i < kiln_count(&got.at[GRADIENT]); i++)
                deltas -= kiln_load(&got.at[GRADIENT], offset_of(&got.at[GRADIENT], i)) * cos(i);
            assert_that(fabs(loss / c->loss - 1) < 1e-5 &&
                            fabs(deltas - c->deltas) < 1e-5 * sqrt(c->loss),
                        "%s\ngives %.8g and %.8g, not %.8g and %.8g", c->head, loss, deltas,
                        c->loss, c->deltas);
            test_values_release(&got);
        }
}

static void uncertainty_lowers_a_score(void **state)
{
    double t[9 + CLASSES], u[9 + CLASSES]; /* the second slot of the first cell */
    for (int i = 0; i < KILN_LENGTH(t); i++) {
        t[i] = raw_value((KILN_LENGTH(t) + i) * ROWS * COLUMNS);
        u[i] = 1 / (1 + exp(-t[i]));
    }
    const double width = exp(t[4]) * 2 / COLUMNS, height = exp(t[6]) * 2 / ROWS;
    const double confidence = u[8] * (1 - (u[1] + u[3] + u[5] + u[7]) / 4);
    const double row[] = {
        u[0] / COLUMNS + width / 2, u[2] / ROWS + height / 2, width, height, confidence * u[9],
        confidence * u[10],         confidence * u[11]};
    const test_devices *devices = *state;
    for (int d = 0; d < devices->count; d++) {
        kiln_built_head head;
        test_values got = run(devices->at[d], GAUSSIAN "yolo_point=left_top", 1, &head);
        assert_float_equal(kiln_load(&got.at[OBJECTNESS], 1), u[8], 1e-6);
        for (int i = 0; i < KILN_LENGTH(row); i++)
            assert_float_equal(kiln_load(&got.at[BOXES], KILN_LENGTH(row) + i), row[i], 1e-6);
        test_values_release(&got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(deltas_are_darknets),
                                       cmocka_unit_test(uncertainty_lowers_a_score)};
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
