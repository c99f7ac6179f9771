#include "plan/passes.h"

#include "plan/internal.h"

#include <stdlib.h>

/* NULL if the graph has failed. */
static int *count_readers(kiln_graph *g)
{
    kiln_graph_tidy(g);
    if (g->status) return nullptr;
    int *readers = kiln_count_readers(g);
    if (!readers) kiln_graph_fail(g, KILN_NO_MEMORY, "out of host memory");
    return readers;
}

static bool is_convolution(const kiln_node *node)
{
    return node->op == KILN_OP_CONV || node->op == KILN_OP_CONV_TRANSPOSE;
}

/* A rule may change `host`, whose result only `reader` reads, to do the reader's work as well. */
typedef bool absorb_rule(kiln_graph *g, kiln_node *host, const kiln_node *reader, int operand);

/* The fused node takes the reader's place, by which time all its operands are there. */
static void absorb_readers(kiln_graph *g, absorb_rule *rule)
{
    int *readers = count_readers(g);
    for (size_t n = 0, count = g->nodes.count; readers && n < count; n++)
        for (int operand = 0; operand < 2; operand++) {
            const kiln_node reader = g->nodes.items[n];
            const kiln_node *source = kiln_producer(g, reader.in[operand]);
            if (!source || source->out[1] || readers[reader.in[operand]] != 1) continue;
            kiln_node fused = *source;
            if (!rule(g, &fused, &reader, operand)) continue;
            fused.out[0] = reader.out[0];
            g->nodes.items[n] = fused;
            break;
        }
    free(readers);
    kiln_graph_tidy(g);
}

/* The other operand of an addition that does not broadcast. */
static kiln_value addend(const kiln_graph *g, const kiln_node *reader, int operand)
{
    if (reader->op != KILN_OP_BINARY || reader->attr.binary != KILN_ADD) return KILN_NONE;
    const kiln_shape a = kiln_shape_of(g, reader->in[0]), b = kiln_shape_of(g, reader->in[1]);
    return kiln_shape_equal(&a, &b) ? reader->in[1 - operand] : KILN_NONE;
}

static bool norm_absorbs(kiln_graph *g, kiln_node *norm, const kiln_node *reader, int operand)
{
    if (norm->op != KILN_OP_BATCH_NORM || norm->in[KILN_NORM_RESIDUAL]) return false;
    if (reader->op == KILN_OP_ACTIVATION && norm->attr.norm.activation.kind == KILN_LINEAR) {
        norm->attr.norm.activation = reader->attr.activation;
        return true;
    }
    norm->in[KILN_NORM_RESIDUAL] = addend(g, reader, operand);
    return norm->in[KILN_NORM_RESIDUAL];
}

static bool conv_absorbs(kiln_graph *g, kiln_node *conv, const kiln_node *reader, int operand)
{
    kiln_conv_attr *attr = &conv->attr.conv;
    if (!is_convolution(conv) || attr->after.kind != KILN_LINEAR) return false;
    if (conv->in[KILN_CONV_RESIDUAL]) {
        attr->after = reader->attr.activation;
        return reader->op == KILN_OP_ACTIVATION && attr->after.kind == KILN_LEAKY;
    }
    const bool linear = attr->activation.kind == KILN_LINEAR;
    if (reader->op == KILN_OP_ACTIVATION) {
        attr->activation = reader->attr.activation;
        return linear;
    }
    if (reader->op == KILN_OP_BATCH_NORM) {
        if (!linear || conv->in[KILN_CONV_SCALE] || reader->attr.norm.own_moments) return false;
        kiln_node fold = *reader;
        fold.op = KILN_OP_NORM_FOLD;
        fold.in[KILN_NORM_X] = conv->in[KILN_CONV_BIAS];
        fold.in[KILN_NORM_RESIDUAL] = KILN_NONE;
        g->layer = reader->layer;
        conv->in[KILN_CONV_SCALE] = kiln_graph_add(g, &fold);
        conv->in[KILN_CONV_BIAS] = fold.out[1];
        conv->in[KILN_CONV_RESIDUAL] = reader->in[KILN_NORM_RESIDUAL];
        attr->activation = reader->attr.norm.activation;
        return true;
    }
    conv->in[KILN_CONV_RESIDUAL] = addend(g, reader, operand);
    return conv->in[KILN_CONV_RESIDUAL];
}

void kiln_fuse_norms(kiln_graph *g)
{
    absorb_readers(g, norm_absorbs);
}

void kiln_fuse_convolutions(kiln_graph *g)
{
    absorb_readers(g, conv_absorbs);
}

/* How far a square max-pool that keeps the map's size looks in each direction; 0 for other nodes.
 */
static int reach_of(const kiln_node *node)
{
    const kiln_pool_attr *pool = &node->attr.pool;
    if (node->op != KILN_OP_POOL || pool->kind != KILN_MAXIMUM) return 0;
    const int reach = pool->window.size[0] / 2;
    const kiln_window centred = kiln_square_window(2 * reach + 1, 1, reach);
    return memcmp(&pool->window, &centred, sizeof centred) == 0 ? reach : 0;
}

void kiln_chain_pools(kiln_graph *g)
{
    int *readers = count_readers(g);
    /* The widest goes first, so that the narrower ones still read the map itself. */
    while (readers) {
        kiln_node *const end = g->nodes.items + g->nodes.count;
        kiln_node *wide = nullptr, *narrow = nullptr;
        for (kiln_node *a = g->nodes.items; a < end; a++)
            for (kiln_node *b = g->nodes.items;
                 reach_of(a) && !(a->out[1] && readers[a->out[1]]) && b < end; b++)
                if (b->in[0] == a->in[0] && reach_of(b) && reach_of(b) < reach_of(a) &&
                    (!wide || reach_of(a) + reach_of(b) > reach_of(wide) + reach_of(narrow)))
                    wide = a, narrow = b;
        if (!wide) break;
        const int rest = reach_of(wide) - reach_of(narrow);
        wide->attr.pool.window = kiln_square_window(2 * rest + 1, 1, rest);
        wide->in[0] = narrow->out[0];
    }
    free(readers);
    kiln_graph_tidy(g);
}

static bool has_fast_kernel(const kiln_graph *g, kiln_device *device, const kiln_node *node,
                            kiln_offers *offers)
{
    kiln_call call = kiln_graph_call(g, node);
    call.in[0] = kiln_own_view(device->backend, &g->values.items[node->in[0]]);
    call.out[0] = kiln_own_view(device->backend, &g->values.items[node->out[0]]);
    kiln_device_offers(device, &call, offers);
    return offers->tactics[0].cost < KILN_LAST_RESORT;
}

void kiln_fuse_moments(kiln_graph *g, kiln_device *device)
{
    kiln_offers offers;
    for (size_t n = 0; n < g->nodes.count && !g->status; n++) {
        const kiln_node *moments = &g->nodes.items[n];
        kiln_node *conv = kiln_producer(g, moments->in[0]);
        if (moments->op != KILN_OP_MOMENTS || !conv || conv->op != KILN_OP_CONV || conv->out[1])
            continue;
        kiln_node fused = *conv;
        fused.out[1] = moments->out[0];
        fused.out[2] = moments->out[1];
        if (!has_fast_kernel(g, device, &fused, &offers)) continue;
        *conv = fused;
        for (int i = 1; i <= 2; i++)
            g->values.items[fused.out[i]].index = kiln_info_of(g, fused.out[0]).index;
    }
    kiln_graph_tidy(g);
}

void kiln_narrow(kiln_graph *g, kiln_dtype dtype)
{
    if (dtype == KILN_F32) return;
    for (size_t v = 1; v < g->values.count; v++) {
        kiln_value_info *info = &g->values.items[v];
        if (info->dtype == KILN_F32 && !info->wide && !(info->precise && dtype == KILN_BF16))
            info->dtype = dtype;
    }
    /* Tensor cores multiply operands of one type. */
    for (size_t n = 0, count = g->nodes.count; n < count; n++) {
        const kiln_node node = g->nodes.items[n];
        const int maps = node.op == KILN_OP_CONV_FILTER_GRAD ? 2 : is_convolution(&node);
        g->layer = node.layer;
        for (int i = 0; i < maps; i++) {
            if (kiln_info_of(g, node.in[i]).dtype != KILN_F32) continue;
            const kiln_value narrow = kiln_copy(g, node.in[i], dtype, kiln_shape_of(g, node.in[i]));
            g->values.items[narrow].wide = false;
            g->nodes.items[n].in[i] = narrow;
        }
    }
    kiln_graph_tidy(g);
}

void kiln_drop_unread_results(kiln_graph *g)
{
    int *readers = count_readers(g);
    for (size_t n = 0; readers && n < g->nodes.count; n++) {
        kiln_node *node = &g->nodes.items[n];
        for (int i = 0; i < KILN_MAX_OUTPUTS; i++)
            if (kiln_op_of(node->op)->optional_results >> i & 1 && !readers[node->out[i]])
                node->out[i] = KILN_NONE;
    }
    free(readers);
    kiln_graph_tidy(g);
}
