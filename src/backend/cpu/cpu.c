/* The CPU as a device: its threads, its memory, and the kernels for its instruction set. */
#include "backend/cpu/cpu.h"

#include "backend/cpu/chain.h"
#include "base/clock.h"
#include "base/cores.h"
#include "base/pages.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

extern const kiln_kernel *const kiln_kernels_baseline[], *const kiln_kernels_avx2[],
                                                             *const kiln_kernels_avx512[];

typedef struct variant {
    const char *name;
    const kiln_kernel *const *kernels;
    bool runs;
} variant;

struct kiln_cpu {
    kiln_team *team;
    int threads;
    variant variant;
    kiln_cpu *alone;
};

int kiln_cpu_threads(const kiln_cpu *cpu)
{
    return cpu->threads;
}

void kiln_cpu_parallel(kiln_cpu *cpu, kiln_task *task, const void *job, int64_t count)
{
    if (cpu->team) {
        kiln_team_share(cpu->team, task, job, count);
        return;
    }
    for (int64_t index = 0; index < count; index++)
        task(job, index, 0);
}

kiln_cpu *kiln_cpu_alone(kiln_cpu *cpu)
{
    return cpu->alone;
}

static kiln_status perform(void *context, kiln_status (*work)(void *, kiln_error *), void *argument,
                           kiln_error *err)
{
    return kiln_team_lead(((kiln_cpu *)context)->team, work, argument, err);
}

/* KILN_CPU in the environment names a variant other than the best that the processor runs. */
static kiln_status choose_variant(variant *out, kiln_error *err)
{
    const variant variants[] = {
#ifdef __x86_64__
        {"avx512", kiln_kernels_avx512,
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl")},
        {"avx2", kiln_kernels_avx2,
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
#ifdef __aarch64__
        {"neon", kiln_kernels_baseline, true},
#else
        {"baseline", kiln_kernels_baseline, true},
#endif
    };
    const char *wanted = getenv("KILN_CPU");
    if (wanted && !*wanted) wanted = nullptr;
    for (int i = 0; i < KILN_LENGTH(variants); i++)
        if (variants[i].runs && (!wanted || strcmp(wanted, variants[i].name) == 0)) {
            *out = variants[i];
            return KILN_OK;
        }
    return kiln_fail(
        err, KILN_NO_DEVICE,
        "KILN_CPU=%s is not one of avx512, avx2, baseline and neon, or this processor lacks it",
        wanted);
}

static void close_cpu(void *context)
{
    kiln_cpu *cpu = context;
    kiln_team_free(cpu->team);
    free(cpu);
}

static kiln_status open_cpu(int, int threads, void **context, kiln_error *err)
{
    variant chosen;
    KILN_TRY(choose_variant(&chosen, err));
    kiln_cpu *cpu = calloc(2, sizeof *cpu);
    if (!cpu) return kiln_out_of_memory(err);
    cpu[0] = (kiln_cpu){kiln_team_create(threads), threads, chosen, &cpu[1]};
    cpu[1] = (kiln_cpu){nullptr, 1, chosen};
    if (!cpu->team) {
        close_cpu(cpu);
        return kiln_fail(err, KILN_NO_MEMORY, "cannot start %d threads", threads);
    }
    *context = cpu;
    return KILN_OK;
}

static kiln_status count(int *devices, kiln_error *)
{
    *devices = 1;
    return KILN_OK;
}

/* Copies the text after `key` and a colon in one of the kernel's reports, if it is there. */
static void read_report(const char *path, const char *key, char *out, size_t size)
{
    kiln_lines lines;
    if (kiln_lines_open(path, &lines, nullptr)) return;
    for (char *line; (line = kiln_lines_next(&lines));)
        if (strncmp(line, key, strlen(key)) == 0 && strchr(line, ':')) {
            kiln_format(out, size, "%s", kiln_trim(strchr(line, ':') + 1));
            break;
        }
    kiln_lines_close(&lines);
}

static void describe(void *context, kiln_device_info *info)
{
    const kiln_cpu *cpu = context;
    *info = (kiln_device_info){"cpu", "processor", .cores = cpu->threads};
    read_report("/proc/cpuinfo", "model name", info->name, sizeof info->name);
    kiln_format(info->details, sizeof info->details, "%s", cpu->variant.name);
    char kilobytes[32] = "";
    read_report("/proc/meminfo", "MemAvailable", kilobytes, sizeof kilobytes);
    info->total_bytes = kiln_usable_memory();
    info->free_bytes = kilobytes[0] ? strtoull(kilobytes, nullptr, 10) * 1024 : UINT64_MAX;
    info->free_bytes = KILN_MIN(info->free_bytes, info->total_bytes);
}

static const kiln_kernel *const *kernels(void *context)
{
    return ((const kiln_cpu *)context)->variant.kernels;
}

static int64_t pitch(int64_t channels)
{
    return channels;
}

static kiln_status allocate(void *, kiln_memory, size_t bytes, void **out, kiln_error *err)
{
    *out = kiln_pages_allocate(bytes);
    return *out ? KILN_OK
                : kiln_fail(err, KILN_NO_MEMORY, "cannot take %.0f MB of host memory",
                            (double)bytes / 1e6);
}

static void release(void *, kiln_memory, void *memory)
{
    kiln_pages_free(memory);
}

static kiln_status copy(void *, void *to, const void *from, size_t bytes, kiln_error *)
{
    memcpy(to, from, bytes);
    return KILN_OK;
}

static kiln_status zero(void *, void *memory, size_t bytes, kiln_error *)
{
    memset(memory, 0, bytes);
    return KILN_OK;
}

static kiln_status finish(void *, kiln_error *)
{
    return KILN_OK;
}

/* An event is the time at which it was marked. */
static kiln_status mark(void *, int, void **event, kiln_error *err)
{
    if (!*event) *event = malloc(sizeof(double));
    if (!*event) return kiln_out_of_memory(err);
    *(double *)*event = kiln_now();
    return KILN_OK;
}

static kiln_status host_awaits(void *context, void *, kiln_error *err)
{
    return finish(context, err);
}

static double milliseconds(void *, void *from, void *to)
{
    return 1e3 * (*(double *)to - *(double *)from);
}

static void free_event(void *, void *event)
{
    free(event);
}

const kiln_backend *kiln_cpu_backend(void)
{
    static const kiln_backend backend = {
        .version = KILN_VERSION,
        .is_host = true,
        .lanes = 1,
        .channel_group = 1,
        .pitch = pitch,
        .count = count,
        .open = open_cpu,
        .close = close_cpu,
        .describe = describe,
        .kernels = kernels,
        .allocate = allocate,
        .release = release,
        .copy = copy,
        .zero = zero,
        .finish = finish,
        .mark = mark,
        .host_awaits = host_awaits,
        .milliseconds = milliseconds,
        .free_event = free_event,
        .perform = perform,
        .weigh_chain = kiln_cpu_weigh_chain,
        .run_chain = kiln_cpu_run_chain,
    };
    return &backend;
}
