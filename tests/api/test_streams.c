/* Streams, the kinds of memory, and the debug mode, on every device. */
#include "support/devices.h"

#include <kiln/autograd.h>

enum { COUNT = 1 << 20, ROUNDS = 20 };

static kiln_device *device;
static kiln_error err;

static kiln_tensor *vector(kiln_status (*create)(kiln_device *, kiln_dtype, kiln_shape,
                                                 kiln_tensor **, kiln_error *))
{
    kiln_tensor *tensor;
    assert_ok(create(device, KILN_F32, KILN_SHAPE(COUNT), &tensor, &err));
    return tensor;
}

static float *floats_of(const kiln_tensor *tensor)
{
    return kiln_tensor_describe(tensor).data;
}

static kiln_program *doubler(void)
{
    kiln_tape *tape;
    kiln_program *program;
    assert_ok(kiln_tape_create(&tape, &err));
    const kiln_var x = kiln_tape_input(tape, KILN_F32, KILN_SHAPE(COUNT)), y = kiln_var_add(x, x);
    assert_ok(kiln_program_create(tape, &y, 1, device, nullptr, &program, &err));
    kiln_tape_free(tape);
    return program;
}

static void switch_to(kiln_stream *stream)
{
    kiln_event *handed_over;
    assert_ok(kiln_event_record(device, &handed_over, &err));
    assert_ok(kiln_device_use(device, stream, &err));
    assert_ok(kiln_device_follow(device, handed_over, &err));
    kiln_event_free(handed_over);
}

/* The second stream is CUDA's default one, as a caller might wrap it. */
static void work_follows_events_across_streams(void **)
{
    kiln_stream *streams[3] = {};
    assert_ok(kiln_stream_create(device, &streams[0], &err));
    assert_ok(kiln_stream_wrap(device, nullptr, &streams[1], &err));
    assert_int_equal(kiln_stream_handle(streams[0]) != nullptr,
                     kiln_device_describe(device).compute_capability > 0);
    kiln_tensor *sides[] = {vector(kiln_tensor_create), vector(kiln_tensor_create)},
                *host = vector(kiln_tensor_create_pinned);
    kiln_program *program = doubler();
    kiln_range_begin(device, "doubling");
    assert_ok(kiln_tensor_fill(sides[0], 1, &err));
    for (int round = 0; round < ROUNDS; round++) {
        switch_to(streams[round % 3]);
        assert_ok(kiln_program_run(program, &sides[round % 2], 1, &sides[1 - round % 2], 1, &err));
    }
    kiln_range_end(device);
    switch_to(streams[0]);
    assert_ok(kiln_tensor_copy_async(host, sides[ROUNDS % 2], &err));
    kiln_stream_free(streams[0]);
    for (int i = 0; i < COUNT; i += 1001)
        assert_float_equal(floats_of(host)[i], (1 << ROUNDS), 0);

    assert_ok(kiln_tensor_fill(host, 3, &err));
    assert_ok(kiln_device_wait(device, &err));
    assert_float_equal(floats_of(host)[COUNT - 1], 3, 0);
    kiln_stream_free(streams[1]);
    kiln_program_free(program);
    kiln_tensor_free(sides[0]);
    kiln_tensor_free(sides[1]);
    kiln_tensor_free(host);
}

static void a_stream_serves_only_its_own_device(void **)
{
    kiln_device *other;
    kiln_stream *stream;
    assert_ok(kiln_device_open("cpu", 1, &other, &err));
    assert_ok(kiln_stream_create(other, &stream, &err));
    kiln_device_free(other);
    assert_fails(kiln_device_use(device, stream, &err), KILN_INVALID, "another device");
    kiln_stream_free(stream);
}

static void host_and_device_share_managed_memory(void **)
{
    kiln_tensor *x = vector(kiln_tensor_create_managed), *y = vector(kiln_tensor_create_managed);
    for (int i = 0; i < COUNT; i++)
        floats_of(x)[i] = (float)i;
    kiln_program *program = doubler();
    kiln_device_debug(device, true);
    assert_ok(kiln_program_run(program, &x, 1, &y, 1, &err));
    kiln_device_debug(device, false);
    for (int i = 0; i < COUNT; i += 1001)
        assert_float_equal(floats_of(y)[i], (2 * i), 0);
    kiln_program_free(program);
    kiln_tensor_free(x);
    kiln_tensor_free(y);
}

static void pinned_memory_comes_back_clean(void **)
{
    kiln_tensor *first = vector(kiln_tensor_create_pinned);
    const uintptr_t address = (uintptr_t)floats_of(first);
    assert_ok(kiln_tensor_fill(first, 5, &err));
    kiln_tensor_free(first);
    kiln_tensor *second = vector(kiln_tensor_create_pinned),
                *third = vector(kiln_tensor_create_pinned);
    if (kiln_device_describe(device).compute_capability)
        assert_int_equal(floats_of(second), address);
    assert_ptr_not_equal(floats_of(second), floats_of(third));
    for (int i = 0; i < COUNT; i += 1001)
        assert_float_equal(floats_of(second)[i], 0, 0);
    kiln_tensor_free(second);
    kiln_tensor_free(third);
}

static kiln_status report_a_fault(void *, int, kiln_error *error)
{
    return kiln_fail(error, KILN_DEVICE_ERROR, "an illegal memory access");
}

static void debugging_names_the_kernel_that_failed(void **)
{
    const kiln_backend *real = device->backend;
    kiln_backend faulty = *real;
    faulty.settle = report_a_fault;
    kiln_tensor *x = vector(kiln_tensor_create), *y = vector(kiln_tensor_create);
    kiln_program *program = doubler();
    device->backend = &faulty;
    const kiln_status unwatched = kiln_program_run(program, &x, 1, &y, 1, &err);
    kiln_device_debug(device, true);
    const kiln_status watched = kiln_program_run(program, &x, 1, &y, 1, &err);
    kiln_device_debug(device, false);
    device->backend = real;
    assert_int_equal(unwatched, KILN_OK);
    assert_fails(watched, KILN_DEVICE_ERROR, "binary of 1048576 in the ");
    test_contains(err.message, " kernel: an illegal memory access", __FILE__, __LINE__);
    kiln_program_free(program);
    kiln_tensor_free(x);
    kiln_tensor_free(y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_follows_events_across_streams),
        cmocka_unit_test(a_stream_serves_only_its_own_device),
        cmocka_unit_test(host_and_device_share_managed_memory),
        cmocka_unit_test(pinned_memory_comes_back_clean),
        cmocka_unit_test(debugging_names_the_kernel_that_failed),
    };
    test_devices devices = test_open_devices(false);
    int failed = 0;
    for (int d = 0; d < devices.count; d++) {
        device = devices.at[d];
        failed += cmocka_run_group_tests_name(devices.names[d], tests, nullptr, nullptr);
    }
    test_close_devices(&devices);
    return failed;
}
