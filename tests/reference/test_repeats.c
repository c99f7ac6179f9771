/* Whole networks, run over and over with their branches side by side and their memory reused, must
 * give to the bit what they give one step at a time. */
#include "formats/model.h"
#include "support/devices.h"
#include "support/graphs.h"
#include "support/models.h"

enum { INPUTS = 2 };

typedef struct workload {
    int side, batch, repeats;
} workload;

static kiln_graph heads_of(const kiln_model *model, int batch)
{
    kiln_error err;
    kiln_graph g;
    kiln_built built;
    kiln_graph_init(&g);
    const kiln_value input =
        kiln_graph_input(&g, KILN_F32, KILN_SHAPE(batch, 3, model->info.height, model->info.width));
    assert_ok(kiln_model_build(model, &g, &(kiln_build_request){input}, &built, &err));
    for (int h = 0; h < built.head_count; h++)
        kiln_graph_output(&g, built.heads[h].raw);
    kiln_built_release(&built);
    return g;
}

static void check_repeats(const char *source, kiln_device *device, workload work)
{
    kiln_error err;
    kiln_model *model;
    const kiln_model_options loading = {
        .policy = KILN_WEIGHTS_OPTIONAL, .width = work.side, .height = work.side};
    assert_ok(kiln_model_load(source, &loading, &model, &err));
    kiln_graph g = heads_of(model, work.batch);
    kiln_plan_options options = {device->backend->is_host ? KILN_F32 : KILN_F16, false,
                                 KILN_TUNE_NEVER};
    kiln_plan *plan = test_plan(&g, &model->params, device, options);
    options.serial = true;
    kiln_plan *serial = test_plan(&g, &model->params, device, options);
    assert_true(kiln_plan_arena_bytes(plan) < kiln_plan_arena_bytes(serial));

    kiln_random dice = test_dice(0, 0);
    test_values inputs[INPUTS], expected[INPUTS];
    device->debugs = true; /* waits for each kernel */
    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = test_inputs_for(&g, &dice);
        expected[i] = test_run_plan(serial, &g, device, &inputs[i]);
    }
    device->debugs = false;
    assert_false(kiln_plan_overflowed(serial));
    assert_memory_not_equal(expected[0].at->data, expected[1].at->data,
                            kiln_view_bytes(expected->at));
    for (int run = 0; run < work.repeats; run++) {
        test_values got = test_run_plan(plan, &g, device, &inputs[run % INPUTS]);
        for (int h = 0; h < got.count; h++)
            assert_that(memcmp(got.at[h].data, expected[run % INPUTS].at[h].data,
                               kiln_view_bytes(&got.at[h])) == 0,
                        "%s at batch %d: head %d differs in run %d", source, work.batch, h, run);
        test_values_release(&got);
    }
    for (int i = 0; i < INPUTS; i++) {
        test_values_release(&inputs[i]);
        test_values_release(&expected[i]);
    }
    kiln_plan_free(serial);
    kiln_plan_free(plan);
    kiln_graph_release(&g);
    kiln_model_free(model);
}

static void check_on_each_device(const test_devices *devices, const char *source)
{
    check_repeats(source, devices->at[0], (workload){64, 2, 2});
    for (int d = 1; d < devices->count && !test_is_stand_in(devices->at[d]); d++) {
        check_repeats(source, devices->at[d], (workload){416, 1, 60});
        check_repeats(source, devices->at[d], (workload){320, 6, 16});
    }
}

static void built_in_detectors_repeat(void **state)
{
    check_on_each_device(*state, "nano");
    check_on_each_device(*state, "small");
}

static void stock_detectors_repeat(void **state)
{
    const char *const cfgs[] = {"cfg/yolov4-tiny", "cfg/yolov3-tiny", "cfg/yolov7-tiny",
                                "cfg/yolov4", "models/yolo-fastest-1.1/yolo-fastest-1.1"};
    for (int i = 0; i < KILN_LENGTH(cfgs); i++)
        check_on_each_device(*state, test_data("%s.cfg", cfgs[i]).text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_detectors_repeat),
        cmocka_unit_test(stock_detectors_repeat),
    };
    return cmocka_run_group_tests(tests, test_set_up_devices, test_tear_down_devices);
}
