/* Fits a small network to a sine wave with a hand-written optimiser: Kiln only supplies the
 * gradients. Fails unless the fit is good. */
#include <kiln/kiln.h>
#include <math.h>

enum { SAMPLES = 64, HIDDEN = 16, STEPS = 1000 };

/* The program's inputs are the parameters, then the data. Its outputs are the parameters'
 * gradients, then the loss. */
enum { W1, B1, W2, PARAMETERS, X = PARAMETERS, TARGET, INPUTS, LOSS = PARAMETERS, OUTPUTS };

static const kiln_shape shapes[INPUTS] = {
    [W1] = {2, {HIDDEN, 1}}, [B1] = {1, {HIDDEN}},         [W2] = {2, {1, HIDDEN}},
    [X] = {2, {SAMPLES, 1}}, [TARGET] = {2, {SAMPLES, 1}},
};

static kiln_status compile(kiln_device *device, kiln_program **out, kiln_error *err)
{
    kiln_tape *tape;
    kiln_status status = kiln_tape_create(&tape, err);
    if (status) return status;
    kiln_var in[INPUTS], results[OUTPUTS];
    for (int i = 0; i < INPUTS; i++)
        in[i] = kiln_tape_input(tape, KILN_F32, shapes[i]);

    const kiln_var hidden =
        kiln_var_tanh(kiln_var_add(kiln_var_matmul(in[X], in[W1], false, true), in[B1]));
    const kiln_var miss =
        kiln_var_subtract(kiln_var_matmul(hidden, in[W2], false, true), in[TARGET]);
    results[LOSS] = kiln_var_mean(kiln_var_multiply(miss, miss), KILN_ALL_AXES);
    kiln_var_gradients(results[LOSS], in, PARAMETERS, results);

    status = kiln_program_create(tape, results, OUTPUTS, device, nullptr, out, err);
    kiln_tape_free(tape);
    return status;
}

static kiln_status make_inputs(kiln_device *device, kiln_tensor **in, kiln_error *err)
{
    float x[SAMPLES], target[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        x[i] = 6.f * i / SAMPLES - 3;
        target[i] = sinf(x[i]);
    }
    kiln_status status = KILN_OK;
    for (int i = 0; !status && i < INPUTS; i++)
        status = kiln_tensor_create(device, KILN_F32, shapes[i], &in[i], err);
    for (int i = 0; !status && i < PARAMETERS; i++)
        status = kiln_tensor_fill_gaussian(in[i], 0, 0.5, i, err);
    if (!status) status = kiln_tensor_write(in[X], KILN_F32, x, err);
    return status ? status : kiln_tensor_write(in[TARGET], KILN_F32, target, err);
}

/* Momentum, on the host. To stay on the device, record the update on the tape instead. */
static kiln_status update(kiln_tensor *parameter, const kiln_tensor *gradient, float *velocity,
                          kiln_error *err)
{
    float values[HIDDEN], slopes[HIDDEN];
    kiln_status status = kiln_tensor_read(parameter, KILN_F32, values, err);
    if (!status) status = kiln_tensor_read(gradient, KILN_F32, slopes, err);
    if (status) return status;
    for (int i = 0; i < HIDDEN; i++) {
        velocity[i] = 0.9f * velocity[i] - 0.03f * slopes[i];
        values[i] += velocity[i];
    }
    return kiln_tensor_write(parameter, KILN_F32, values, err);
}

int main(void)
{
    kiln_error err;
    kiln_device *device = nullptr;
    kiln_program *program = nullptr;
    kiln_tensor *in[INPUTS] = {}, *out[OUTPUTS] = {};
    float velocities[PARAMETERS][HIDDEN] = {}, loss = INFINITY;

    kiln_status status = kiln_device_open("auto", 1, &device, &err);
    if (!status) status = compile(device, &program, &err);
    if (!status) status = make_inputs(device, in, &err);
    for (int step = 1; !status && step <= STEPS; step++) {
        status = kiln_program_run(program, in, INPUTS, out, OUTPUTS, &err);
        for (int i = 0; !status && i < PARAMETERS; i++)
            status = update(in[i], out[i], velocities[i], &err);
        if (!status) status = kiln_tensor_read(out[LOSS], KILN_F32, &loss, &err);
        if (!status && step % 200 == 0) printf("step %4d: loss %.5f\n", step, loss);
    }
    if (status) fprintf(stderr, "%s\n", err.message);

    for (int i = 0; i < INPUTS; i++)
        kiln_tensor_free(in[i]);
    for (int i = 0; i < OUTPUTS; i++)
        kiln_tensor_free(out[i]);
    kiln_program_free(program);
    kiln_device_free(device);
    return status || !(loss < 0.002f);
}
