/* Non-maximum suppression, a block for each image. It takes the candidates in rounds, best first
 * and a thread for each, so there may be any number of them. */
#include "backend/cuda/launch.cuh"

extern "C" {
#include "graph/ops/suppress.h"
}

/* Keys have 63 bits: seven digits. */
enum { BLOCK = 1024, WARP = 32, DIGIT = 9, FIRST_SHIFT = 63 - DIGIT };

typedef struct suppression {
    kiln_call call;
    divisor classes;
    int *listed; /* room for each image's boxes above the threshold */
} suppression;

typedef struct workspace {
    uint64_t keys[BLOCK];
    kiln_survivor kept[BLOCK];
    int bins[1 << DIGIT], kept_after[BLOCK / WARP];
    kiln_sieve sieve;
    int listed, gathered;
} workspace;

DEVICE int *list_of(const suppression &job)
{
    return job.listed + (size_t)blockIdx.x * kiln_all_boxes(&job.call);
}

/* Returns whether the image's boxes are numbers. */
DEVICE bool list_boxes(const suppression &job, workspace &w)
{
    bool diverged = false;
    for (int first = threadIdx.x, boxes = kiln_all_boxes(&job.call); first < boxes;
         first += 4 * BLOCK) {
        float objectness[4];
        UNROLLED_FOR (int i = 0; i < 4; i++)
            objectness[i] =
                *kiln_decoded_box(&job.call, blockIdx.x, min(first + i * BLOCK, boxes - 1), 0);
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const int box = first + i * BLOCK;
            if (box >= boxes || objectness[i] <= w.sieve.threshold) continue;
            list_of(job)[atomicAdd(&w.listed, 1)] = box;
            diverged |=
                kiln_is_diverged(objectness[i], kiln_decoded_box(&job.call, blockIdx.x, box, 1));
        }
    }
    return !__syncthreads_or(diverged);
}

/* Calls `visit` for each key from `low` up to `high`, between two barriers. */
template <class Visit>
DEVICE void for_keys(const suppression &job, const workspace &w, uint64_t low, uint64_t high,
                     Visit visit)
{
    const int *list = list_of(job);
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < w.listed * job.classes.value; i += BLOCK) {
        uint32_t place = i;
        const int c = peel(&place, job.classes), box = list[place];
        const float score = kiln_decoded_box(&job.call, blockIdx.x, box, 1)[4 + c];
        const uint64_t key = kiln_candidate_key(score, box * job.classes.value + c);
        if (score > w.sieve.threshold && key >= low && key < high) visit(key);
    }
    __syncthreads();
}

/* Returns how many keys there are in the range, of which w.keys gets as many as fit. */
DEVICE int gather(const suppression &job, workspace &w, uint64_t low, uint64_t high)
{
    __syncthreads();
    if (threadIdx.x == 0) w.gathered = 0;
    for_keys(job, w, low, high, [&](uint64_t key) {
        const int place = atomicAdd(&w.gathered, 1);
        if (place < BLOCK) w.keys[place] = key;
    });
    return w.gathered;
}

/* With more than a block of keys below `high`, finds a bound above which they half fill one. */
DEVICE uint64_t find_bound(const suppression &job, workspace &w, uint64_t high)
{
    uint64_t low = 0;
    for (int shift = FIRST_SHIFT, taken = 0; taken < BLOCK / 2; shift -= DIGIT) {
        __syncthreads();
        if (threadIdx.x < 1 << DIGIT) w.bins[threadIdx.x] = 0;
        for_keys(job, w, low, high,
                 [&](uint64_t key) { atomicAdd(&w.bins[(key - low) >> shift], 1); });
        int bin = (1 << DIGIT) - 1;
        for (; taken + w.bins[bin] <= BLOCK; bin--)
            taken += w.bins[bin];
        low += (uint64_t)bin << shift;
        high = min(high, low + ((uint64_t)1 << shift));
    }
    return high;
}

/* Returns the key that is this thread's in falling order. */
DEVICE uint64_t sort(workspace &w, int count)
{
    const uint64_t key = threadIdx.x < count ? w.keys[threadIdx.x] : 0;
    int rank = 0;
    for (int i = 0; key && i < count; i++)
        rank += w.keys[i] > key;
    __syncthreads();
    if (key) w.keys[rank] = key;
    __syncthreads();
    return threadIdx.x < count ? w.keys[threadIdx.x] : 0;
}

/* The warps take turns to add their survivors to the `kept`; returns the new number. */
DEVICE int sift(workspace &w, const kiln_survivor &own, int count, int kept, int most)
{
    bool alive = threadIdx.x < count && !kiln_is_hidden(&w.sieve, &own, w.kept, kept);
    for (int turn = 0; turn * WARP < count && kept < most; turn++) {
        if (threadIdx.x / WARP == turn) {
            int next = kept;
            for (uint32_t left; next < most && (left = __ballot_sync(~0u, alive)); next++) {
                if (threadIdx.x % WARP == __ffs(left) - 1) w.kept[next] = own, alive = false;
                __syncwarp();
                alive = alive && !kiln_is_hidden(&w.sieve, &own, w.kept + next, 1);
            }
            w.kept_after[turn] = next;
        }
        __syncthreads();
        alive = alive && !kiln_is_hidden(&w.sieve, &own, w.kept + kept, w.kept_after[turn] - kept);
        kept = w.kept_after[turn];
    }
    return kept;
}

static __global__ void __launch_bounds__(BLOCK) suppress(JOB(suppression))
{
    __shared__ workspace w;
    const kiln_call *call = &job.call;
    await_inputs();
    if (threadIdx.x < sizeof w.sieve / sizeof(int))
        ((int *)&w.sieve)[threadIdx.x] =
            ((const int *)((const kiln_sieve *)call->in[0].data + blockIdx.x))[threadIdx.x];
    if (threadIdx.x == 0) w.listed = 0;
    __syncthreads();
    const int most = kiln_most_survivors(call, &w.sieve);
    int kept = list_boxes(job, w) ? 0 : -1;
    for (uint64_t high = (uint64_t)1 << 63; high && kept >= 0 && kept < most;) {
        uint64_t low = 0;
        int count = gather(job, w, low, high);
        if (count > BLOCK) count = gather(job, w, low = find_bound(job, w, high), high);
        const uint64_t key = sort(w, count);
        kept = sift(w, key ? kiln_candidate_of(call, blockIdx.x, &w.sieve, key) : kiln_survivor{},
                    count, kept, most);
        high = low;
    }
    /* Word by word, as this may be host memory. */
    float *out = (float *)call->out[0].data + blockIdx.x * call->out[0].strides[0];
    for (int i = threadIdx.x; i < kept * (int)call->out[0].shape.dims[2]; i += BLOCK)
        out[i] = ((const float *)w.kept)[i];
    if (threadIdx.x == 0) ((int32_t *)call->out[1].data)[blockIdx.x] = kept;
}

static void offer(void *, const kiln_call *call, kiln_offers *offers)
{
    if (call->attr.capacity <= BLOCK)
        kiln_offer(offers, {NULL, {}, call->items * kiln_all_boxes(call) * sizeof(int)});
}

static kiln_status run(void *gpu, const kiln_launch *launch, kiln_error *err)
{
    const kiln_call *call = &launch->call;
    const suppression job = {*call, divisor_of(kiln_classes_in(call)), (int *)launch->scratch};
    return start(gpu, launch, suppress, {dim3((unsigned)call->items), dim3(BLOCK)}, job, err);
}

const kiln_kernel kiln_gpu_suppress = {"rounds", KILN_OP_BIT(SUPPRESS), offer, NULL, run};
