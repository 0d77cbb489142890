/* Adds an optional operand to a call. A schema has no shapes, so an input's is found by offering
 * the plugin the usual ones. */
#include "check.h"

enum { MAX_SHAPES = 4 + PTXRT_MAX_RANK + PTXRT_MAX_OPERANDS };

/* Larger ones first: a plugin that takes any shape is least likely to overrun those. */
static size_t list_shapes(const example *model, const tensor *lead, tensor *shapes)
{
    const call *request = model->request;
    size_t count = 0;

    shapes[count++] = *lead;
    for (uint32_t axis = lead->rank; axis-- > 0;)
        shapes[count++] = (tensor){.rank = 1, .shape = {lead->shape[axis]}};
    if (lead->rank) {
        shapes[count] = shapes[count + 1] = *lead;
        shapes[count++].shape[lead->rank - 1] = 1;
        shapes[count++].rank--;
    }
    for (const operand *item = request->operands; item < operands_end(request); item++)
        if (&item->host != lead)
            shapes[count++] = item->host;
    shapes[count++] = (tensor){.rank = 0};
    shapes[count++] = (tensor){.rank = 1, .shape = {1}};
    return count;
}

static bool try_input(checker *self, const example *model, const char *name, const tensor *shape,
                      uint32_t dtype, example *made)
{
    call *edited = example_edit(self, model);
    operand *item = allocated(call_add_operand(edited, name));

    item->host = *shape;
    item->host.dtype = dtype;
    item->host.data = NULL;
    /* Nothing says how large an index may be. */
    item->source = dtype_is_integer(dtype) ? FROM_CONSTANT : FROM_RANDOM;
    item->constant = 1;
    if (example_derive(self, model, edited, made))
        return true;
    example_free(made);
    return false;
}

static bool add_input(checker *self, const example *model, const ptxrt_operand_spec *optional,
                      example *made)
{
    const operand *lead = example_lead(model);
    const tensor scalar = {.dtype = PTXRT_F32}, *like = lead ? &lead->host : &scalar;
    size_t findings = self->log->finding_count;
    tensor shapes[MAX_SHAPES];
    size_t count = list_shapes(model, like, shapes);

    for (uint32_t step = 0; step < PTXRT_DTYPE_COUNT; step++) {
        uint32_t dtype = (like->dtype + step) % PTXRT_DTYPE_COUNT;
        for (size_t i = 0; optional->dtypes & PTXRT_DTYPE_BIT(dtype) && i < count; i++) {
            if (try_input(self, model, optional->name, &shapes[i], dtype, made))
                return true;
            if (self->log->finding_count > findings)
                return false;
        }
    }
    return false;
}

bool example_toggle(checker *self, const example *model, const ptxrt_operand_spec *optional,
                    example *made)
{
    bool is_there = call_find_operand(model->request, optional->name);

    *made = (example){0};
    if (!is_there && optional->flags & PTXRT_OPERAND_IN)
        return add_input(self, model, optional, made);

    call *edited = example_edit(self, model);
    if (is_there)
        call_find_operand(edited, optional->name)->is_dropped = true;
    else
        call_add_operand(edited, optional->name);
    return example_derive(self, model, edited, made);
}
