/* What a kind of device provides: memory, ordering, and kernels. `context` is one open device.
 * Work is queued on lanes and runs in order within each; copies go on lane 0. */
#pragma once

#include "base/error.h"
#include "graph/op.h"

#include <kiln/device.h>

enum { KILN_MAX_LANES = 4, KILN_MAX_OFFERS = 256, KILN_CONFIG_LENGTH = 6 };

/* Every allocation starts at a multiple of this, and may be read this far past its end. */
enum { KILN_ALIGNMENT = 256 };

typedef struct kiln_kernel kiln_kernel;

/* One way to run a call. */
typedef struct kiln_tactic {
    const kiln_kernel *kernel;
    int config[KILN_CONFIG_LENGTH]; /* the kernel's own: tile sizes and the like */
    size_t scratch_bytes;           /* of use only while it runs */
    size_t packed_bytes;            /* its own between runs; zeroed once */
    float cost;                     /* estimated microseconds, for choosing without measuring */
    float crowding; /* microseconds that it costs its neighbours, which timing it alone misses */
} kiln_tactic;

/* A reference's cost: it is chosen only if nothing else is offered. */
#define KILN_LAST_RESORT 1e30f

typedef struct kiln_offers {
    kiln_tactic tactics[KILN_MAX_OFFERS];
    int count;
    const kiln_kernel *kernel; /* the one being asked */
} kiln_offers;

static inline void kiln_offer(kiln_offers *offers, kiln_tactic tactic)
{
    tactic.kernel = offers->kernel;
    if (offers->count < KILN_MAX_OFFERS) offers->tactics[offers->count++] = tactic;
}

typedef struct kiln_launch {
    kiln_call call;
    kiln_tactic tactic;
    void *scratch, *packed;
    int lane;
    bool packed_early;          /* `packed` was finished before the previous kernel began */
    uint32_t *overflow;         /* in pinned memory; set when a value does not fit f16 */
    int first_image, first_row; /* where the result starts, if it is one band of a chain's */
} kiln_launch;

enum { KILN_LONGEST_CHAIN = 8 };

/* Launches that run together, a band of rows at a time, so that the maps between them never leave
 * the cache. Each reads the result of the one before as its first operand, and nothing else does.
 */
typedef struct kiln_chain {
    const kiln_launch *launches[KILN_LONGEST_CHAIN];
    int length;
    int bands;    /* of each image */
    float saving; /* estimated microseconds; a chain that saves none is not run */
    size_t scratch_bytes;
    void *scratch;
} kiln_chain;

typedef kiln_status kiln_kernel_function(void *context, const kiln_launch *launch, kiln_error *err);

#define KILN_OP_BIT(ID) ((uint64_t)1 << KILN_OP_##ID)

/* Kernels keep no state: all that they need is in the launch. */
struct kiln_kernel {
    const char *name;
    uint64_t ops; /* a bit for each op that it may be asked about */
    /* The call's views have their final strides and alignment, but no memory yet. */
    void (*offer)(void *context, const kiln_call *call, kiln_offers *offers);
    /* Optional: fills `packed` from a convolution's filters, scale and bias. */
    kiln_kernel_function *pack;
    kiln_kernel_function *run;
};

typedef enum kiln_memory {
    KILN_DEVICE_MEMORY,
    KILN_PINNED_MEMORY,  /* on the host; kernels can read and write it in place */
    KILN_MANAGED_MEMORY, /* moves to whichever of the host and the device touches it */
} kiln_memory;

/* The same in all processes that use one device, and in no other. */
typedef struct kiln_device_identity {
    char bytes[16];
} kiln_device_identity;

typedef struct kiln_invitation {
    char bytes[128];
} kiln_invitation;

/* Links the devices of several processes, to sum their memory without the host. Each opens a link,
 * one invites, and all join by its invitation. */
typedef struct kiln_collective {
    kiln_status (*identify)(void *context, kiln_device_identity *out, kiln_error *err);
    kiln_status (*open)(void *context, void **link, kiln_error *err);
    kiln_status (*invite)(void *link, kiln_invitation *out, kiln_error *err);
    kiln_status (*join)(void *link, const kiln_invitation *invitation, int rank, int count,
                        kiln_error *err);
    /* Queued on lane 0, in place, for f32 or f64. */
    kiln_status (*sum)(void *link, kiln_dtype dtype, void *values, size_t count, kiln_error *err);
    void (*close)(void *link); /* abandons sums that are not done */
} kiln_collective;

typedef struct kiln_backend {
    const char *version;
    bool is_host; /* its memory is the host's, and its work is done when a call returns */
    int lanes;    /* at most KILN_MAX_LANES */
    bool narrows; /* has fast kernels for 16-bit feature maps */
    /* A slice of channels can be a view if it starts at a multiple of this. Kernels may write a
     * map's padding up to the next multiple, if the pitch leaves room. */
    int channel_group;
    int64_t (*pitch)(int64_t channels);

    kiln_status (*count)(int *devices, kiln_error *err);
    kiln_status (*open)(int index, int threads, void **context, kiln_error *err);
    void (*close)(void *context);
    void (*describe)(void *context, kiln_device_info *info);
    const kiln_kernel *const *(*kernels)(void *context); /* ends with NULL */

    /* A host's memory comes zeroed. */
    kiln_status (*allocate)(void *context, kiln_memory kind, size_t bytes, void **out,
                            kiln_error *err);
    void (*release)(void *context, kiln_memory kind, void *memory);
    /* Either side may be any memory. Unless it is pinned, a host source is free again on return. */
    kiln_status (*copy)(void *context, void *to, const void *from, size_t bytes, kiln_error *err);
    kiln_status (*zero)(void *context, void *memory, size_t bytes, kiln_error *err);
    kiln_status (*finish)(void *context, kiln_error *err);

    /* `mark` makes the event if *event is NULL. */
    kiln_status (*mark)(void *context, int lane, void **event, kiln_error *err);
    kiln_status (*lane_awaits)(void *context, int lane, void *event, kiln_error *err);
    kiln_status (*host_awaits)(void *context, void *event, kiln_error *err);
    double (*milliseconds)(void *context, void *from, void *to);
    void (*free_event)(void *context, void *event);

    /* Optional: calls `work`, with the device kept ready between the kernels that it runs. */
    kiln_status (*perform)(void *context, kiln_status (*work)(void *, kiln_error *), void *argument,
                           kiln_error *err);
    /* Optional: what `work` queues is recorded instead, to be replayed in one call. */
    kiln_status (*record)(void *context, kiln_status (*work)(void *, kiln_error *), void *argument,
                          void **recording, kiln_error *err);
    kiln_status (*replay)(void *context, void *recording, kiln_error *err);
    void (*free_recording)(void *context, void *recording);

    /* Optional: the first fills in a chain's bands, saving and scratch bytes. */
    void (*weigh_chain)(void *context, kiln_chain *chain);
    void (*run_chain)(void *context, const kiln_chain *chain);

    /* Optional: other streams to be lane 0. Opening makes *handle unless it `wraps` that one, and
     * using NULL goes back to the device's own. */
    kiln_status (*open_stream)(void *context, bool wraps, void **handle, kiln_error *err);
    void (*close_stream)(void *context, void *handle);
    void (*use_stream)(void *context, void *const *handle);
    /* Optional: waits for a lane, unless its work is being recorded. */
    kiln_status (*settle)(void *context, int lane, kiln_error *err);
    /* Optional: begins a profiler's range, or with NULL ends one. */
    void (*range)(const char *name);

    const kiln_collective *collective; /* optional */
} kiln_backend;

const kiln_backend *kiln_cpu_backend(void);

/* The one symbol of a back end's module. */
typedef const kiln_backend *kiln_backend_entry(void);
