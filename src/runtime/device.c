/* Finds and opens devices. This is the only place that names a back end. */
#include "runtime/device.h"

#include "base/cores.h"
#include "base/text.h"
#include "graph/definition.h"

#include <dlfcn.h>
#include <kiln/stream.h>
#include <stdlib.h>

/* Modules stay loaded: CUDA's runtime does not survive being unloaded. */
static kiln_status load_cuda(const kiln_backend **out, kiln_error *err)
{
    /* Asking for the driver first spares machines without one from loading the large libraries. */
    if (!dlopen("libcuda.so.1", RTLD_LAZY))
        return kiln_fail(err, KILN_NO_DEVICE, "no NVIDIA driver was found (%s)", dlerror());
    void *module = dlopen("libkiln_cuda.so", RTLD_LAZY);
    if (!module) {
        const char *cause = dlerror();
        const bool built = strncmp(cause, "libkiln_cuda.so:", 16) != 0;
        return kiln_fail(
            err, KILN_NO_DEVICE, "%s (%s)",
            built ? "a library that the CUDA back end needs is missing"
                  : "this build has no CUDA back end; it needs the CUDA toolkit and cuDNN",
            cause);
    }
    kiln_backend_entry *entry = (kiln_backend_entry *)dlsym(module, "kiln_cuda_backend");
    if (!entry || strcmp(entry()->version, KILN_VERSION) != 0)
        return kiln_fail(err, KILN_NO_DEVICE, "libkiln_cuda.so is not from Kiln " KILN_VERSION);
    *out = entry();
    return KILN_OK;
}

static kiln_status open_on(const kiln_backend *backend, int index, int threads, kiln_device **out,
                           kiln_error *err)
{
    int count;
    KILN_TRY(backend->count(&count, err));
    if (index >= count)
        return kiln_fail(err, KILN_NO_DEVICE, "there is no cuda:%d; this machine has %d GPU%s",
                         index, count, count == 1 ? "" : "s");
    kiln_device *device = calloc(1, sizeof *device);
    if (!device) return kiln_out_of_memory(err);
    *device = (kiln_device){backend, nullptr, index, threads ? threads : kiln_usable_cores(), 1};
    const char *debug = getenv("KILN_DEBUG");
    device->debugs = debug && strcmp(debug, "1") == 0;
    const kiln_status status = backend->open(index, device->threads, &device->context, err);
    if (status) {
        free(device);
        return status;
    }
    *out = device;
    return KILN_OK;
}

static kiln_status open_cuda(int index, int threads, kiln_device **out, kiln_error *err)
{
    const kiln_backend *backend;
    KILN_TRY(load_cuda(&backend, err));
    return open_on(backend, index, threads, out, err);
}

kiln_status kiln_device_open(const char *id, int threads, kiln_device **out, kiln_error *err)
{
    *out = nullptr;
    if (threads < 0 || threads > 1024)
        return kiln_fail(err, KILN_INVALID, "the number of threads must be from 1 to 1024, not %d",
                         threads);
    const bool automatic = !id || strcmp(id, "auto") == 0;
    if (automatic && open_cuda(0, threads, out, nullptr) == KILN_OK) return KILN_OK;
    if (automatic || strcmp(id, "cpu") == 0)
        return open_on(kiln_cpu_backend(), 0, threads, out, err);
    if (strcmp(id, "cuda") == 0) return open_cuda(0, threads, out, err);
    const size_t digits = strncmp(id, "cuda:", 5) == 0 ? strspn(id + 5, "0123456789") : 0;
    if (digits > 0 && digits < 5 && !id[5 + digits])
        return open_cuda((int)strtol(id + 5, nullptr, 10), threads, out, err);
    return kiln_fail(err, KILN_INVALID, "\"%s\" is not a device; use auto, cpu, cuda or cuda:N",
                     id);
}

kiln_status kiln_device_open_in_turn(const char *id, int turn, int threads, kiln_device **out,
                                     kiln_error *err)
{
    const kiln_backend *cuda;
    int gpus;
    const bool any_gpu = !id || strcmp(id, "auto") == 0 || strcmp(id, "cuda") == 0;
    if (!any_gpu || load_cuda(&cuda, nullptr) || cuda->count(&gpus, nullptr) || gpus < 2)
        return kiln_device_open(id, threads, out, err);
    char chosen[16];
    kiln_format(chosen, sizeof chosen, "cuda:%d", turn % gpus);
    return kiln_device_open(chosen, threads, out, err);
}

kiln_device *kiln_device_hold(kiln_device *device)
{
    atomic_fetch_add(&device->holders, 1);
    return device;
}

void kiln_device_free(kiln_device *device)
{
    if (!device || atomic_fetch_sub(&device->holders, 1) > 1) return;
    device->backend->close(device->context);
    free(device);
}

kiln_device_info kiln_device_describe(kiln_device *device)
{
    kiln_device_info info = {};
    device->backend->describe(device->context, &info);
    return info;
}

void kiln_device_watch(kiln_device *device, bool (*should_stop)(void *context), void *context)
{
    device->should_stop = should_stop;
    device->watcher = context;
}

kiln_status kiln_device_may_go_on(kiln_device *device, kiln_error *err)
{
    if (!device->should_stop || !device->should_stop(device->watcher)) return KILN_OK;
    return kiln_fail(err, KILN_STOPPED, "stopped on request");
}

int kiln_device_list(kiln_device_info *out, int capacity, kiln_error *why_no_gpu)
{
    kiln_error_set(why_no_gpu, "%s", "");
    int count = 0;
    for (kiln_device *device = nullptr; count < capacity; kiln_device_free(device)) {
        kiln_error *err = count <= 1 ? why_no_gpu : nullptr;
        if (count ? open_cuda(count - 1, 0, &device, err)
                  : kiln_device_open("cpu", 0, &device, err))
            break;
        out[count++] = kiln_device_describe(device);
    }
    return count;
}

void kiln_device_offers(kiln_device *device, const kiln_call *call, kiln_offers *offers)
{
    offers->count = 0;
    for (const kiln_kernel *const *kernel = device->backend->kernels(device->context); *kernel;
         kernel++) {
        offers->kernel = *kernel;
        if ((*kernel)->ops >> call->op & 1) (*kernel)->offer(device->context, call, offers);
    }
    for (int i = 1; i < offers->count;
         i++) { /* stable, so that ties never depend on the C library */
        const kiln_tactic tactic = offers->tactics[i];
        int j = i;
        for (; j > 0 && offers->tactics[j - 1].cost > tactic.cost; j--)
            offers->tactics[j] = offers->tactics[j - 1];
        offers->tactics[j] = tactic;
    }
}

kiln_status kiln_invoke(kiln_device *device, kiln_kernel_function *function,
                        const kiln_launch *launch, kiln_error *err)
{
    if (!function) return KILN_OK;
    const kiln_call *call = &launch->call;
    kiln_range_begin(device, kiln_op_name(call->op));
    kiln_status status = function(device->context, launch, err);
    if (!status && device->debugs && device->backend->settle)
        status = device->backend->settle(device->context, launch->lane, err);
    kiln_range_end(device);
    if (status)
        kiln_error_prefix(err, "%s of %s in the %s kernel: ", kiln_op_name(call->op),
                          KILN_SHAPE_TEXT(*(kiln_present(call->in) ? call->in : call->out)),
                          launch->tactic.kernel->name);
    return status;
}

kiln_status kiln_device_dtype(const kiln_device *device, kiln_precision precision, bool training,
                              kiln_dtype *out, kiln_error *err)
{
    const bool narrows = device->backend->narrows;
    if (precision == KILN_PRECISION_AUTO)
        precision = !narrows   ? KILN_PRECISION_F32
                    : training ? KILN_PRECISION_BF16
                               : KILN_PRECISION_F16;
    *out = precision == KILN_PRECISION_F16    ? KILN_F16
           : precision == KILN_PRECISION_BF16 ? KILN_BF16
                                              : KILN_F32;
    if (*out != KILN_F32 && !narrows)
        return kiln_fail(err, KILN_UNSUPPORTED, "the CPU computes in f32; %s needs a GPU",
                         kiln_dtype_name(*out));
    if (*out == KILN_F16 && training)
        return kiln_fail(err, KILN_UNSUPPORTED,
                         "gradients would underflow in f16; train in bf16 or f32");
    return KILN_OK;
}
