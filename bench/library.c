/* Times ops on large float32 tensors through the public interface, and prints a JSON object of
 * their median milliseconds. library.py runs it beside PyTorch. Usage: library DEVICE */
#include "base/clock.h"
#include "base/common.h"

#include <kiln/kiln.h>
#include <stdlib.h>

enum { ROUNDS = 15, REPEATS = 4 };

typedef enum op { ADD, EXP, SUM, TRANSPOSE, MATMUL, SOFTMAX, LAYER_NORM, LRN, POOL, FILL, OPS } op;

static const char *const names[OPS] = {"add",      "exp",          "sum",        "transpose",
                                       "matmul",   "softmax",      "layer norm", "LRN",
                                       "max-pool", "Gaussian fill"};

typedef struct job {
    kiln_device *device;
    kiln_tape *tape;
    kiln_program *program; /* NULL for the fill */
    kiln_tensor *inputs[3], *output;
    int count;
    kiln_status status;
    kiln_error err;
} job;

static kiln_var input(job *j, kiln_shape shape)
{
    kiln_tensor **tensor = &j->inputs[j->count++];
    if (!j->status) j->status = kiln_tensor_create(j->device, KILN_F32, shape, tensor, &j->err);
    if (!j->status) j->status = kiln_tensor_fill_gaussian(*tensor, 0, 1, j->count, &j->err);
    return kiln_tape_input(j->tape, KILN_F32, shape);
}

static kiln_var record(job *j, op which, bool on_gpu)
{
    const int64_t side = on_gpu ? 8192 : 4096, matrix = on_gpu ? 4096 : 1024;
    const kiln_shape shape = which == LRN || which == POOL ? KILN_SHAPE(side / 64, 96, 55, 55)
                             : which == MATMUL             ? KILN_SHAPE(matrix, matrix)
                                                           : KILN_SHAPE(side, side);
    const kiln_var x = input(j, shape);
    switch (which) {
    case ADD: return kiln_var_add(x, input(j, shape));
    case EXP: return kiln_var_exp(x);
    case SUM: return kiln_var_sum(x, KILN_ALL_AXES);
    case TRANSPOSE: return kiln_var_transpose(x, (const int[]){1, 0});
    case MATMUL: return kiln_var_matmul(x, input(j, shape), false, false);
    case SOFTMAX: return kiln_var_softmax(x, -1);
    case LRN: return kiln_var_lrn(x, 5, 1e-4, 0.75, 1);
    case POOL: return kiln_var_max_pool(x, (kiln_window){{3, 3}, {2, 2}});
    case LAYER_NORM: {
        const kiln_var gamma = input(j, KILN_SHAPE(side)), beta = input(j, KILN_SHAPE(side));
        return kiln_var_layer_norm(x, gamma, beta, -1, 1e-5);
    }
    default: return x;
    }
}

static kiln_status run_repeats(job *j)
{
    for (int i = 0; i < REPEATS; i++)
        KILN_TRY(j->program
                     ? kiln_program_run(j->program, j->inputs, j->count, &j->output, 1, &j->err)
                     : kiln_tensor_fill_gaussian(j->inputs[0], 0, 1, i, &j->err));
    return kiln_device_wait(j->device, &j->err);
}

static kiln_status measure(job *j, op which, double *median)
{
    KILN_TRY(kiln_tape_create(&j->tape, &j->err));
    const kiln_var y = record(j, which, kiln_device_describe(j->device).compute_capability);
    KILN_TRY(j->status);
    if (which != FILL)
        KILN_TRY(kiln_program_create(j->tape, &y, 1, j->device, nullptr, &j->program, &j->err));
    double ms[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        const double start = kiln_now();
        KILN_TRY(run_repeats(j));
        ms[round] = 1e3 * (kiln_now() - start) / REPEATS;
    }
    *median = kiln_median(ms, ROUNDS);
    return KILN_OK;
}

int main(int argc, char **argv)
{
    job j = {};
    kiln_status status = kiln_device_open(argc > 1 ? argv[1] : nullptr, 0, &j.device, &j.err);
    for (op which = 0; which < OPS && !status; which++) {
        double ms = 0;
        j = (job){j.device};
        status = measure(&j, which, &ms);
        printf("%s\"%s\": %.5f", which ? ", " : "{", names[which], ms);
        for (int i = 0; i < j.count; i++)
            kiln_tensor_free(j.inputs[i]);
        kiln_tensor_free(j.output);
        kiln_program_free(j.program);
        kiln_tape_free(j.tape);
    }
    puts("}");
    if (status) fprintf(stderr, "library: %s\n", j.err.message);
    kiln_device_free(j.device);
    return status != KILN_OK;
}
