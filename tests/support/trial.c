#include "support/trial.h"

#include "plan/internal.h"
#include "support/verdict.h"

#include <stdlib.h>

enum {
    OPERANDS = KILN_MAX_INPUTS + KILN_MAX_OUTPUTS,
    GUARD = 4 * KILN_ALIGNMENT,
    NOT_A_NUMBER = 0xff,
    MOST_REPORTS = 4,
    MOST_REFERENCE_FLOPS = 2 * 1000 * 1000,
};

/* The device's memory holds the operands that are only read, those that are written, and then a
 * tactic's scratch and packed memory, with guards between. */
typedef struct trial {
    test_bench *bench;
    const test_call *call;
    test_types types;
    kiln_launch launch;
    test_home homes[OPERANDS];
    size_t starts[OPERANDS], read_bytes, written_bytes;
    uint8_t *initial;         /* all the operands */
    uint8_t *latest, *judged; /* the written ones; `judged` is a copy that passed */
    uint8_t *wiped;
    bool has_passed, overflows;
} trial;

void test_bench_open(test_bench *bench, kiln_device *device, const char *name)
{
    kiln_error err;
    *bench = (test_bench){device, name};
    const kiln_kernel *const *kernels = device->backend->kernels(device->context);
    for (int i = 0; kernels[i]; i++) {
        assert_true(i + 1 < KILN_LENGTH(bench->tallies));
        bench->tallies[i].kernel = kernels[i];
    }
    assert_ok(kiln_buffer_zeroed(device, KILN_PINNED_MEMORY, sizeof(uint32_t), &bench->flag, &err));
}

void test_bench_close(test_bench *bench)
{
    kiln_buffer_release(&bench->memory);
    kiln_buffer_release(&bench->flag);
}

static kiln_view *view_of(trial *t, int operand)
{
    kiln_call *call = &t->launch.call;
    return operand < KILN_MAX_INPUTS ? &call->in[operand] : &call->out[operand - KILN_MAX_INPUTS];
}

static bool is_written(const trial *t, int operand)
{
    return kiln_present(&t->call->expected[operand]);
}

static kiln_value_info narrowed(const trial *t, int operand)
{
    const kiln_node *node = &t->call->node;
    const bool result = operand >= KILN_MAX_INPUTS;
    kiln_value_info info = kiln_info_of(
        &t->call->graph, result ? node->out[operand - KILN_MAX_INPUTS] : node->in[operand]);
    if (!info.shape.rank || info.dtype != KILN_F32 || info.wide || info.precise) return info;
    info.dtype = result ? t->types.out : t->types.in;
    /* Float32 among 16-bit maps is either wide, and so dense, or only precise. */
    info.wide = t->types.in != t->types.out && info.dtype == KILN_F32 && t->call->round & 2;
    return info;
}

/* As in the planner, the view's address is its offset in its home until there is memory. */
static void lay_out(trial *t, int operand, kiln_random *dice)
{
    const kiln_backend *backend = t->bench->device->backend;
    const kiln_value_info info = narrowed(t, operand);
    kiln_view *view = view_of(t, operand);
    test_home *home = &t->homes[operand];
    *view = kiln_own_view(backend, &info);
    size_t offset = 0;
    if (info.shape.rank == 4) {
        const int64_t group = backend->channel_group, channels = info.shape.dims[1];
        int64_t before = 0;
        if (!info.wide && info.dtype != KILN_U8 && info.dtype != KILN_I32 && test_one_in(dice, 3)) {
            kiln_value_info whole = info;
            before = group * test_between(dice, 0, 4);
            whole.shape.dims[1] =
                before + KILN_ROUND_UP(channels, group) + group * test_between(dice, 0, 4);
            memcpy(view->strides, kiln_own_view(backend, &whole).strides, sizeof view->strides);
        }
        offset = before * kiln_dtype_size(info.dtype);
        home->writable_channels =
            KILN_MIN(KILN_ROUND_UP(channels, group), view->strides[3] - before);
    }
    view->data = (void *)offset; // NOLINT(performance-no-int-to-ptr)
    home->view = *view;
    home->bytes =
        kiln_present(view) ? KILN_ROUND_UP(kiln_view_bytes(view), GUARD) + 2 * (size_t)GUARD : 0;
}

static uint8_t *address_in(const trial *t, int operand, uint8_t *home)
{
    return home + GUARD + (uintptr_t)t->homes[operand].view.data;
}

static void stage_operands(trial *t)
{
    size_t used = 0;
    for (int written = 0; written < 2; written++) {
        t->read_bytes = used;
        for (int i = 0; i < OPERANDS; i++) {
            if (is_written(t, i) != written) continue;
            t->starts[i] = used;
            used += t->homes[i].bytes;
        }
    }
    t->written_bytes = used - t->read_bytes;
    t->initial = malloc(used + 3 * t->written_bytes + 1);
    assert_that(t->initial, "out of memory");
    t->latest = t->initial + used;
    t->judged = t->latest + t->written_bytes;
    t->wiped = t->judged + t->written_bytes;
    memset(t->initial, NOT_A_NUMBER, t->read_bytes);
    memset(t->initial + t->read_bytes, TEST_UNWRITTEN, t->written_bytes);
    for (int i = 0; i < OPERANDS; i++) {
        kiln_view staged = t->homes[i].view;
        staged.data = address_in(t, i, t->initial + t->starts[i]);
        if (i < KILN_MAX_INPUTS)
            kiln_view_copy(&staged, &t->call->in[i]);
        else if (staged.dtype == KILN_F16)
            t->overflows |= test_exceeds_f16(&t->call->expected[i]);
    }
}

static void copy(const trial *t, void *to, const void *from, size_t bytes)
{
    kiln_error err;
    assert_ok(kiln_device_copy(t->bench->device, to, from, bytes, &err));
}

static void place_on_device(trial *t, const kiln_offers *offers)
{
    kiln_error err;
    size_t scratch = 0, packed = 0;
    for (int i = 0; i < offers->count; i++) {
        scratch = KILN_MAX(scratch, offers->tactics[i].scratch_bytes);
        packed = KILN_MAX(packed, offers->tactics[i].packed_bytes);
    }
    scratch = KILN_ROUND_UP(scratch, GUARD) + GUARD;
    const size_t operands = t->read_bytes + t->written_bytes,
                 needed = operands + scratch + packed + GUARD;
    kiln_buffer *memory = &t->bench->memory;
    if (needed > memory->bytes) {
        kiln_buffer_release(memory);
        assert_ok(
            kiln_buffer_create(t->bench->device, KILN_DEVICE_MEMORY, 2 * needed, memory, &err));
    }
    uint8_t *base = memory->data;
    for (int i = 0; i < OPERANDS; i++)
        if (t->homes[i].bytes) view_of(t, i)->data = address_in(t, i, base + t->starts[i]);
    t->launch.scratch = base + operands;
    t->launch.packed = base + operands + scratch;
    t->launch.overflow = t->bench->flag.data;
    copy(t, base, t->initial, t->read_bytes);
}

static void fill(const trial *t, uint8_t *memory, int byte, size_t bytes)
{
    static uint8_t pattern[1 << 16];
    size_t filled = KILN_MIN(bytes, sizeof pattern);
    copy(t, memory, memset(pattern, byte, filled), filled);
    for (; filled < bytes; filled *= 2)
        copy(t, memory + filled, memory, KILN_MIN(filled, bytes - filled));
}

static void judge_results(trial *t, test_findings *findings)
{
    /* Most tactics agree to the bit, which is far quicker to see. */
    if (t->has_passed && memcmp(t->latest, t->judged, t->written_bytes) == 0) return;
    memcpy(t->wiped, t->latest, t->written_bytes);
    const kiln_dtype maps = t->types.in == KILN_F32 ? t->types.out : t->types.in;
    for (int i = 0; i < OPERANDS; i++) {
        if (!is_written(t, i)) continue;
        test_home home = t->homes[i];
        home.start = t->wiped + (t->starts[i] - t->read_bytes);
        home.view.data = address_in(t, i, home.start);
        test_judge(t->call, i, maps, &home, findings);
    }
    if (findings->count) return;
    memcpy(t->judged, t->latest, t->written_bytes);
    t->has_passed = true;
}

/* A failure of the device may be lasting, so it ends the row. */
static void require(const trial *t, kiln_status status, const kiln_error *err)
{
    if (!status) return;
    test_describe_call(&t->launch.call);
    const int *c = t->launch.tactic.config;
    test_abort(__FILE__, __LINE__, "%s, %s kernel {%d %d %d %d %d %d}: %s", t->bench->name,
               t->launch.tactic.kernel->name, c[0], c[1], c[2], c[3], c[4], c[5], err->message);
}

static void run_once(trial *t, test_findings *findings)
{
    kiln_error err;
    kiln_device *device = t->bench->device;
    const kiln_launch *launch = &t->launch;
    uint8_t *written = (uint8_t *)t->bench->memory.data + t->read_bytes;
    uint8_t *ends[] = {(uint8_t *)launch->scratch + launch->tactic.scratch_bytes,
                       (uint8_t *)launch->packed + launch->tactic.packed_bytes};
    copy(t, written, t->initial + t->read_bytes, t->written_bytes);
    fill(t, launch->scratch, NOT_A_NUMBER, launch->tactic.scratch_bytes);
    fill(t, ends[0], TEST_UNWRITTEN, GUARD);
    require(t, kiln_invoke(device, launch->tactic.kernel->run, launch, &err), &err);
    require(t, kiln_device_finish(device, &err), &err);

    uint8_t guards[2][GUARD];
    for (int i = 0; i < 2; i++)
        copy(t, guards[i], ends[i], GUARD);
    copy(t, t->latest, written, t->written_bytes);
    require(t, kiln_device_finish(device, &err), &err);
    judge_results(t, findings);
    for (int i = 0; i < 2; i++)
        if (guards[i][0] != TEST_UNWRITTEN || memcmp(guards[i], guards[i] + 1, GUARD - 1) != 0)
            test_find(findings, "    wrote past its %s memory\n", i ? "packed" : "scratch");
    if ((*launch->overflow != 0) != t->overflows)
        test_find(findings, "    the overflow flag is %s\n", t->overflows ? "not set" : "set");
    *launch->overflow = 0;
}

static bool passes(trial *t, test_tally *tally)
{
    kiln_error err;
    const kiln_tactic *tactic = &t->launch.tactic;
    fill(t, t->launch.packed, 0, tactic->packed_bytes);
    fill(t, (uint8_t *)t->launch.packed + tactic->packed_bytes, TEST_UNWRITTEN, GUARD);
    require(t, kiln_invoke(t->bench->device, tactic->kernel->pack, &t->launch, &err), &err);
    tally->runs++;
    /* The second run shows that the first left its own state as it found it. */
    for (int run = 1; run <= (tactic->cost < KILN_LAST_RESORT ? 2 : 1); run++) {
        test_findings findings = {};
        t->launch.packed_early = run == 2;
        run_once(t, &findings);
        if (!findings.count) continue;
        if (tally->failures++ >= MOST_REPORTS) return false;
        const int *c = tactic->config;
        printf("%s, round %d, on %s: %d faults in run %d of the %s kernel {%d %d %d %d %d %d}\n",
               kiln_op_name(t->launch.call.op), t->call->round, t->bench->name, findings.count, run,
               tactic->kernel->name, c[0], c[1], c[2], c[3], c[4], c[5]);
        test_describe_call(&t->launch.call);
        printf("%s", findings.text);
        return false;
    }
    return true;
}

/* A reference kernel is slow, and small calls test it as well as large ones. The CPU's gave the
 * expected results. */
static bool tries_reference(const trial *t)
{
    const kiln_op *op = kiln_op_of(t->launch.call.op);
    if (op->flops && op->flops(&t->launch.call) > MOST_REFERENCE_FLOPS) return false;
    return !t->bench->device->backend->is_host || t->call->round == 0;
}

int test_try_tactics(test_bench *bench, const test_call *call, test_types types)
{
    trial t = {bench, call, types, {kiln_graph_call(&call->graph, &call->node)}};
    kiln_random dice =
        test_dice(call->node.op + 100 * (types.in + 8 * types.out), ~(uint32_t)call->round);
    for (int i = 0; i < OPERANDS; i++)
        lay_out(&t, i, &dice);
    kiln_offers offers;
    kiln_device_offers(bench->device, &t.launch.call, &offers);
    assert_true(offers.count > 0);
    if (offers.tactics[offers.count - 1].cost >= KILN_LAST_RESORT && !tries_reference(&t))
        offers.count--;
    if (!offers.count) return 0;

    stage_operands(&t);
    place_on_device(&t, &offers);
    int failures = 0;
    for (int i = 0; i < offers.count; i++) {
        test_tally *tally = bench->tallies;
        while (tally->kernel != offers.tactics[i].kernel)
            tally++;
        t.launch.tactic = offers.tactics[i];
        failures += !passes(&t, tally);
    }
    free(t.initial);
    return failures;
}
