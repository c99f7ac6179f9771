/* Fusions that are made only where the device has a fast kernel for the result. */
#include "plan/internal.h"
#include "plan/passes.h"

#include <stdlib.h>

static bool has_fast_kernel(const kiln_graph *g, kiln_device *device, const kiln_node *node)
{
    kiln_call call = kiln_graph_call(g, node);
    for (int i = 0; i < KILN_MAX_INPUTS; i++)
        if (node->in[i]) call.in[i] = kiln_own_view(device->backend, &g->values.items[node->in[i]]);
    for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++)
        call.out[i] = kiln_own_view(device->backend, &g->values.items[node->out[i]]);
    kiln_offers offers;
    kiln_device_offers(device, &call, &offers);
    return offers.tactics[0].cost < KILN_LAST_RESORT;
}

/* NULL unless a convolution that does nothing else yet computes the value. */
static kiln_node *plain_convolution(const kiln_graph *g, kiln_value value)
{
    kiln_node *node = kiln_producer(g, value);
    return node && node->op == KILN_OP_CONV && !node->out[1] ? node : nullptr;
}

/* The node that computed the fused one's other results is then dropped by the next tidying. */
static void take_place(kiln_graph *g, kiln_node *node, const kiln_node *fused)
{
    *node = *fused;
    for (int i = 0; i < KILN_MAX_OUTPUTS && node->out[i]; i++)
        g->values.items[node->out[i]].index = (int)(node - g->nodes.items);
}

static void fuse_moments(kiln_graph *g, kiln_device *device, const kiln_node *moments)
{
    kiln_node *conv = plain_convolution(g, moments->in[0]);
    if (!conv) return;
    kiln_node fused = *conv;
    fused.out[1] = moments->out[0];
    fused.out[2] = moments->out[1];
    if (has_fast_kernel(g, device, &fused)) take_place(g, conv, &fused);
}

static void fuse_pair(kiln_graph *g, kiln_device *device, kiln_node *second)
{
    const kiln_node *first = plain_convolution(g, second->in[0]);
    if (!first || first->in[KILN_CONV_RESIDUAL] || second->in[KILN_CONV_RESIDUAL] ||
        second->attr.conv.groups > 1)
        return;
    kiln_node fused = *first;
    kiln_conv_attr *attr = &fused.attr.conv;
    fused.op = KILN_OP_CONV_PAIR;
    fused.out[0] = second->out[0];
    for (int i = KILN_CONV_FILTERS; i <= KILN_CONV_SCALE; i++)
        fused.in[KILN_CONV_NEXT + i] = second->in[i];
    for (int i = 0; i < 2; i++)
        attr->output_size[i] = (int)kiln_dim(g, first->out[0], 2 + i);
    attr->next.window = second->attr.conv.window;
    attr->next.activation = second->attr.conv.activation;
    if (kiln_info_of(g, first->out[0]).dtype == kiln_info_of(g, first->in[0]).dtype &&
        has_fast_kernel(g, device, &fused))
        take_place(g, second, &fused);
}

static kiln_rescaling rescaling_of(const kiln_graph *g, const kiln_node *node)
{
    const kiln_window *w = &node->attr.pool.window;
    bool pools = node->op == KILN_OP_POOL && node->attr.pool.kind == KILN_MAXIMUM,
         upsamples = node->op == KILN_OP_UPSAMPLE;
    for (int i = 0; i < 2; i++) {
        pools &= w->size[i] == 2 && w->stride[i] == 2 && w->dilation[i] == 1 && !w->pad_before[i] &&
                 kiln_dim(g, node->in[0], 2 + i) == 2 * kiln_dim(g, node->out[0], 2 + i);
        upsamples &= node->attr.factor[i] == 2;
    }
    return pools ? KILN_POOLS : upsamples ? KILN_UPSAMPLES : KILN_KEEPS_SIZE;
}

/* A gradient may need the places of a pool's maxima, which no fused node gives. */
static bool is_free_rescaling(const kiln_graph *g, const int *readers, const kiln_node *node)
{
    return rescaling_of(g, node) && !(node->out[1] && readers[node->out[1]]);
}

/* Whether the node that `reader` reads can do its rescaling too; it is then *fused. */
typedef bool rescale_rule(const kiln_graph *g, kiln_device *device, const int *readers,
                          const kiln_node *reader, kiln_node *fused);

static bool convolution_rescales(const kiln_graph *g, kiln_device *device, const int *,
                                 const kiln_node *reader, kiln_node *fused)
{
    const kiln_node *conv = plain_convolution(g, reader->in[0]);
    if (!conv) return false;
    *fused = *conv;
    fused->op = KILN_OP_CONV_RESCALE;
    fused->attr.conv.rescaling = rescaling_of(g, reader);
    fused->out[0] = reader->out[0];
    fused->out[1] = conv->out[0];
    return has_fast_kernel(g, device, fused);
}

static bool norm_pools(const kiln_graph *g, kiln_device *device, const int *readers,
                       const kiln_node *reader, kiln_node *fused)
{
    const kiln_node *norm = kiln_producer(g, reader->in[0]);
    if (!norm || norm->op != KILN_OP_BATCH_NORM || !norm->attr.norm.own_moments ||
        norm->attr.norm.pools || norm->in[KILN_NORM_RESIDUAL] || readers[reader->in[0]] != 1 ||
        rescaling_of(g, reader) != KILN_POOLS)
        return false;
    *fused = *norm;
    fused->attr.norm.pools = true;
    fused->out[0] = reader->out[0];
    return has_fast_kernel(g, device, fused);
}

/* Rescales a join part by part, if `rule` then leaves at most one part to be done alone. */
static void rescale_parts(kiln_graph *g, kiln_device *device, const int *readers, size_t n,
                          rescale_rule *rule)
{
    const kiln_node reader = g->nodes.items[n], *source = kiln_producer(g, reader.in[0]);
    if (!source || source->op != KILN_OP_CONCAT || source->attr.axis != 1 ||
        readers[reader.in[0]] != 1)
        return;
    kiln_node join = *source, fused;
    int taken = 0, left = 0;
    g->layer = reader.layer;
    for (int i = 0; i < KILN_MAX_INPUTS && join.in[i]; i++) {
        kiln_node part = {reader.op, reader.attr, {join.in[i]}};
        join.in[i] = kiln_graph_add(g, &part);
        if (g->status || kiln_dim(g, part.in[0], 1) % device->backend->channel_group ||
            kiln_info_of(g, part.in[0]).dtype != kiln_info_of(g, reader.out[0]).dtype)
            return;
        ++*(rule(g, device, readers, &part, &fused) ? &taken : &left);
    }
    join.out[0] = reader.out[0];
    if (taken && left <= 1) g->nodes.items[n] = join;
}

static void fuse_rescalings(kiln_graph *g, kiln_device *device, rescale_rule *rule)
{
    /* Backwards, as a join that has been split holds values that were not counted. */
    int *readers = kiln_tidy_and_count_readers(g);
    for (size_t n = g->nodes.count; readers && n-- > 0;)
        if (is_free_rescaling(g, readers, &g->nodes.items[n]))
            rescale_parts(g, device, readers, n, rule);
    free(readers);
    readers = kiln_tidy_and_count_readers(g);
    for (size_t n = 0; readers && n < g->nodes.count; n++) {
        const kiln_node *node = &g->nodes.items[n];
        kiln_node fused;
        if (is_free_rescaling(g, readers, node) && rule(g, device, readers, node, &fused))
            take_place(g, kiln_producer(g, node->in[0]), &fused);
    }
    free(readers);
    kiln_graph_tidy(g);
}

void kiln_fuse_norm_pools(kiln_graph *g, kiln_device *device)
{
    if (!getenv("KILN_X_NORESCALE")) fuse_rescalings(g, device, norm_pools);
}

void kiln_fuse_for_device(kiln_graph *g, kiln_device *device)
{
    int *readers = kiln_tidy_and_count_readers(g);
    for (size_t n = 0; readers && n < g->nodes.count; n++) {
        kiln_node *node = &g->nodes.items[n];
        if (node->op == KILN_OP_MOMENTS)
            fuse_moments(g, device, node);
        else if (!getenv("KILN_X_NOPAIR") && node->op == KILN_OP_CONV && readers[node->in[0]] == 1)
            fuse_pair(g, device, node);
    }
    free(readers);
    if (!getenv("KILN_X_NORESCALE")) fuse_rescalings(g, device, convolution_rescales);
}
