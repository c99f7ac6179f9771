/* Sums across GPUs with NCCL, which is large, and so is loaded only when ranks ask for it. */
#include "backend/cuda/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static kiln_status identify(void *context, kiln_device_identity *out, kiln_error *err)
{
    struct cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ((kiln_gpu *)context)->index));
    memcpy(out->bytes, properties.uuid.bytes, sizeof out->bytes);
    return KILN_OK;
}

#if __has_include(<nccl.h>)
#include <nccl.h>

#define NCCL_FUNCTIONS(X)                                                                          \
    X(GetUniqueId) X(CommInitRank) X(AllReduce) X(CommAbort) X(GetErrorString) X(GetLastError)

typedef struct nccl_link {
    kiln_gpu *gpu;
    ncclComm_t comm;
#define FIELD(name) typeof(nccl##name) *(name);
    NCCL_FUNCTIONS(FIELD)
} nccl_link;

static_assert(sizeof(ncclUniqueId) == sizeof(kiln_invitation), "an invitation is NCCL's id");

static kiln_status status_of(const nccl_link *link, ncclResult_t result, kiln_error *err)
{
    if (result == ncclSuccess) return KILN_OK;
    return kiln_fail(err, KILN_DEVICE_ERROR,
                     "NCCL failed: %s (%s); KILN_COLLECTIVE=mpi trains without it",
                     link->GetErrorString(result), link->GetLastError(nullptr));
}

/* The library stays loaded, as CUDA's runtime does. */
static kiln_status open_link(void *context, void **out, kiln_error *err)
{
    void *library = dlopen("libnccl.so.2", RTLD_LAZY);
    if (!library) return kiln_fail(err, KILN_NO_DEVICE, "NCCL was not found (%s)", dlerror());
    nccl_link link = {context};
#define FIND(name)                                                                                 \
    link.name = (typeof(link.name))dlsym(library, "nccl" #name);                                   \
    if (!link.name) return kiln_fail(err, KILN_NO_DEVICE, "NCCL is too old (%s)", dlerror());
    NCCL_FUNCTIONS(FIND)
    *out = malloc(sizeof link);
    if (!*out) return kiln_out_of_memory(err);
    memcpy(*out, &link, sizeof link);
    return KILN_OK;
}

static kiln_status invite(void *handle, kiln_invitation *out, kiln_error *err)
{
    const nccl_link *link = handle;
    ncclUniqueId id;
    KILN_TRY(status_of(link, link->GetUniqueId(&id), err));
    memcpy(out, &id, sizeof id);
    return KILN_OK;
}

static kiln_status join(void *handle, const kiln_invitation *invitation, int rank, int count,
                        kiln_error *err)
{
    nccl_link *link = handle;
    ncclUniqueId id;
    memcpy(&id, invitation, sizeof id);
    CUDA_TRY(cudaSetDevice(link->gpu->index));
    return status_of(link, link->CommInitRank(&link->comm, count, id, rank), err);
}

static kiln_status sum(void *handle, kiln_dtype dtype, void *values, size_t count, kiln_error *err)
{
    const nccl_link *link = handle;
    const ncclDataType_t type = dtype == KILN_F64 ? ncclFloat64 : ncclFloat32;
    return status_of(
        link,
        link->AllReduce(values, values, count, type, ncclSum, link->comm, link->gpu->lanes[0]),
        err);
}

/* Unlike ncclCommDestroy(), this never waits for a rank that has failed. */
static void close_link(void *handle)
{
    nccl_link *link = handle;
    if (link->comm) link->CommAbort(link->comm);
    free(link);
}

const kiln_collective kiln_gpu_collective = {identify, open_link, invite, join, sum, close_link};

#else

static kiln_status open_link(void *, void **, kiln_error *err)
{
    return kiln_fail(err, KILN_NO_DEVICE, "this build was made without NCCL's header");
}

const kiln_collective kiln_gpu_collective = {identify, open_link};

#endif
