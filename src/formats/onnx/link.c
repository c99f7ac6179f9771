/* Numbers the file's tensors, keeps the nodes that the outputs need, and finds the op of each. */
#include "formats/onnx/lowering.h"

#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>

enum { MOST_NODES = 65536 };

typedef struct entry {
    const Onnx__TensorProto *stored;
    const Onnx__ValueInfoProto *input;
    const char *name;
    bool needed, varies;
} entry;

typedef struct linker {
    kiln_onnx *onnx;
    json_t *numbers; /* of tensors, by name */
    KILN_LIST(entry) entries;
} linker;

static bool is_standard(const char *domain)
{
    return !*kiln_onnx_text(domain) || strcmp(domain, "ai.onnx") == 0;
}

static const kiln_onnx_op *find_op(const Onnx__NodeProto *node)
{
    static const kiln_onnx_op *const tables[] = {
        kiln_onnx_activations, kiln_onnx_arithmetic, kiln_onnx_constants,  kiln_onnx_movements,
        kiln_onnx_norms,       kiln_onnx_products,   kiln_onnx_reductions, kiln_onnx_reshapes,
        kiln_onnx_resizes,     kiln_onnx_windows};
    for (int i = 0; is_standard(node->domain) && i < KILN_LENGTH(tables); i++)
        for (const kiln_onnx_op *op = tables[i]; op->name; op++)
            if (strcmp(op->name, kiln_onnx_text(node->op_type)) == 0) return op;
    return nullptr;
}

static kiln_status read_opset(kiln_onnx *onnx, kiln_error *err)
{
    for (size_t i = 0; i < onnx->proto->n_opset_import; i++) {
        const Onnx__OperatorSetIdProto *set = onnx->proto->opset_import[i];
        if (!is_standard(set->domain)) continue;
        if (set->version < KILN_ONNX_OLDEST_OPSET || set->version > KILN_ONNX_NEWEST_OPSET)
            return kiln_fail(err, KILN_UNSUPPORTED, "Kiln reads opsets %d to %d, not %lld",
                             KILN_ONNX_OLDEST_OPSET, KILN_ONNX_NEWEST_OPSET,
                             (long long)set->version);
        onnx->opset = (int)set->version;
        return KILN_OK;
    }
    return kiln_fail(err, KILN_BAD_FILE, "it names no opset; is it cut short?");
}

/* 0 for a name that is not known. */
static int number_of(const linker *k, const char *name)
{
    return (int)json_integer_value(json_object_get(k->numbers, kiln_onnx_text(name)));
}

static kiln_status define(linker *k, const char *name, entry meaning, kiln_error *err)
{
    meaning.name = kiln_onnx_text(name);
    if (number_of(k, name))
        return kiln_fail(err, KILN_BAD_FILE, "two tensors are named '%.200s'", name);
    if (*meaning.name &&
        json_object_set_new_nocheck(k->numbers, name, json_integer((json_int_t)k->entries.count)))
        return kiln_out_of_memory(err);
    return KILN_PUSH(k->entries, meaning) ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status use(linker *k, const char *name, bool optional, kiln_error *err)
{
    const int number = number_of(k, name);
    if (!number && !(optional && !*name))
        return kiln_fail(err, KILN_BAD_FILE, "the tensor '%.200s' is used before it is defined",
                         kiln_onnx_text(name));
    return KILN_PUSH(k->onnx->uses, (kiln_onnx_use){number, -1}) ? KILN_OK
                                                                 : kiln_out_of_memory(err);
}

/* A Constant that holds a tensor is read like an initializer. */
static const Onnx__TensorProto *held_by(const kiln_onnx_step *step)
{
    const Onnx__NodeProto *node = step->node;
    const bool holds = step->op && strcmp(step->op->name, "Constant") == 0 &&
                       node->n_attribute == 1 && node->n_output == 1;
    return holds ? node->attribute[0]->t : nullptr;
}

static kiln_status add_step(linker *k, const Onnx__NodeProto *node, kiln_error *err)
{
    const kiln_onnx_step step = {node, find_op(node), (int)k->onnx->uses.count,
                                 (int)k->entries.count, -1};
    if (held_by(&step)) return define(k, node->output[0], (entry){held_by(&step)}, err);
    for (size_t i = 0; i < node->n_input; i++)
        KILN_TRY(use(k, node->input[i], true, err));
    for (size_t i = 0; i < node->n_output; i++)
        KILN_TRY(define(k, node->output[i], (entry){}, err));
    return KILN_PUSH(k->onnx->steps, step) ? KILN_OK : kiln_out_of_memory(err);
}

static kiln_status number_tensors(linker *k, const char *last, kiln_error *err)
{
    const Onnx__GraphProto *graph = k->onnx->proto->graph;
    if (graph->n_node > MOST_NODES)
        return kiln_fail(err, KILN_UNSUPPORTED, "its %zu nodes are past the limit of %d",
                         graph->n_node, MOST_NODES);
    if (graph->n_sparse_initializer)
        return kiln_fail(err, KILN_UNSUPPORTED, "Kiln does not support sparse tensors");
    KILN_TRY(define(k, nullptr, (entry){}, err));
    for (size_t i = 0; i < graph->n_initializer; i++)
        KILN_TRY(define(k, graph->initializer[i]->name, (entry){graph->initializer[i]}, err));
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *input = graph->input[i];
        if (!k->entries.items[number_of(k, input->name)].stored)
            KILN_TRY(define(k, input->name, (entry){.input = input, .varies = true}, err));
    }
    for (size_t i = 0; i < graph->n_node; i++)
        KILN_TRY(add_step(k, graph->node[i], err));
    k->onnx->first_output = (int)k->onnx->uses.count;
    if (last) return use(k, last, false, err);
    for (size_t i = 0; i < graph->n_output; i++)
        KILN_TRY(use(k, graph->output[i]->name, false, err));
    return graph->n_output ? KILN_OK : kiln_fail(err, KILN_BAD_FILE, "it has no output");
}

static entry *used_by(const linker *k, const kiln_onnx_step *step, size_t operand)
{
    return &k->entries.items[k->onnx->uses.items[step->first_use + operand].tensor];
}

static void drop_unneeded_steps(linker *k)
{
    kiln_onnx *onnx = k->onnx;
    for (size_t i = onnx->first_output; i < onnx->uses.count; i++)
        k->entries.items[onnx->uses.items[i].tensor].needed = true;
    size_t first = onnx->steps.count;
    for (size_t s = onnx->steps.count; s-- > 0;) {
        const kiln_onnx_step step = onnx->steps.items[s];
        bool needed = false;
        for (size_t i = 0; i < step.node->n_output; i++)
            needed |= k->entries.items[step.first_result + i].needed;
        if (!needed) continue;
        for (size_t i = 0; i < step.node->n_input; i++)
            used_by(k, &step, i)->needed = true;
        onnx->steps.items[--first] = step;
    }
    onnx->steps.count -= first;
    for (size_t s = 0; s < onnx->steps.count; s++)
        onnx->steps.items[s] = onnx->steps.items[first + s];
}

/* Adds the node's op to a list such as "Loop, TopK, ", unless it is there. */
static void list_op(const kiln_onnx_step *step, char *list, size_t size)
{
    const Onnx__NodeProto *node = step->node;
    const bool standard = is_standard(node->domain);
    char item[128];
    kiln_format(item, sizeof item, " %.40s%s%.40s%s,", standard ? "" : node->domain,
                standard ? "" : ".", kiln_onnx_text(node->op_type),
                step->op ? " (but for constants)" : "");
    const size_t used = strlen(list);
    if (!strstr(list, item)) kiln_format(list + used, size - used, "%s", item);
}

/* Also tells the layers from the steps that only compute constants. */
static kiln_status check_ops(linker *k, kiln_error *err)
{
    char lacking[768] = "";
    int layers = 0;
    for (size_t s = 0; s < k->onnx->steps.count; s++) {
        kiln_onnx_step *step = &k->onnx->steps.items[s];
        const kiln_onnx_op *op = step->op;
        const size_t data_operands = op && strcmp(op->name, "CastLike") == 0 ? 1 : SIZE_MAX;
        bool varies = op && op->timing == KILN_ONNX_RUNS;
        for (size_t i = 0; i < KILN_MIN(step->node->n_input, data_operands); i++)
            varies |= used_by(k, step, i)->varies && !(op && op->timing == KILN_ONNX_MEASURES);
        if (!op || (varies && op->timing == KILN_ONNX_ONLY_CONSTANTS))
            list_op(step, lacking, sizeof lacking);
        if (varies) step->layer = layers++;
        for (size_t i = 0; i < step->node->n_output; i++)
            k->entries.items[step->first_result + i].varies = varies;
    }
    if (!*lacking) return KILN_OK;
    return kiln_fail(err, KILN_UNSUPPORTED, "Kiln does not support these ops:%.*s",
                     (int)strlen(lacking) - 1, lacking);
}

static kiln_status find_input(linker *k, kiln_error *err)
{
    int count = 0;
    for (size_t i = 0; i < k->entries.count; i++) {
        if (!k->entries.items[i].input) continue;
        k->onnx->input = (int)i;
        k->onnx->declared_input = k->entries.items[i].input;
        count++;
    }
    if (count == 1) return KILN_OK;
    return kiln_fail(err, KILN_UNSUPPORTED, "it has %d inputs, but Kiln runs models of one", count);
}

static kiln_status read_stored(linker *k, kiln_error *err)
{
    kiln_onnx *onnx = k->onnx;
    onnx->tensor_count = (int)k->entries.count;
    onnx->stored = kiln_arena_take(&onnx->arena, k->entries.count, sizeof *onnx->stored);
    if (!onnx->stored) return kiln_out_of_memory(err);
    for (size_t i = 0; i < k->entries.count; i++) {
        const entry *e = &k->entries.items[i];
        if (!e->stored || !e->needed) continue;
        const kiln_status status =
            kiln_onnx_read_tensor(e->stored, onnx->path.text, &onnx->arena, &onnx->stored[i], err);
        if (status) {
            kiln_error_prefix(err, "tensor '%.200s': ", e->name);
            return status;
        }
        onnx->stored_elements += kiln_shape_count(&onnx->stored[i].shape);
    }
    return KILN_OK;
}

static kiln_status link_graph(linker *k, const char *last, kiln_error *err)
{
    KILN_TRY(number_tensors(k, last, err));
    drop_unneeded_steps(k);
    KILN_TRY(check_ops(k, err));
    KILN_TRY(read_opset(k->onnx, err));
    KILN_TRY(find_input(k, err));
    return read_stored(k, err);
}

kiln_status kiln_onnx_link(kiln_onnx *onnx, const char *last, kiln_error *err)
{
    linker k = {onnx, json_object()};
    const kiln_status status = k.numbers ? link_graph(&k, last, err) : kiln_out_of_memory(err);
    json_decref(k.numbers);
    free(k.entries.items);
    return status;
}
