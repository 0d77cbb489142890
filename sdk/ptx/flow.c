#include "instruction.h"

#include <ptxrt/sdk/flow.h>

static ptx_block open_block(ptx_value condition, bool wanted)
{
    ptx_writer *w = condition.writer;
    ptx_block block = {.writer = w, .is_open = true};

    if (!w)
        return block;
    if (w->depth + 1 == PTX_MAX_NESTING) {
        ptx_mistake(w, "blocks nest deeper than %d", PTX_MAX_NESTING - 1);
        return (ptx_block){0};
    }
    block.label = ++w->labels;
    ptx_line(w, LINE_EFFECT, "@%s%s bra $end%u", wanted ? "!" : "",
             SPELL(ptx_typed(w, PTX_PRED, condition)), block.label);
    w->open_blocks[++w->depth] = block.label;
    return block;
}

ptx_block ptx_if_open(ptx_value condition, bool wanted)
{
    if (condition.type == PTX_NONE)
        return (ptx_block){.is_open = wanted};
    return open_block(condition, wanted);
}

ptx_block ptx_for_open(ptx_value start, ptx_value end, ptx_value step)
{
    ptx_value counter = ptx_variable(start);
    ptx_block block = open_block(ptx_lt(counter, end), true);

    if (!block.writer)
        return (ptx_block){0};
    block.counter = counter;
    block.end = end;
    block.step = step;
    block.writer->loop_depth++;
    ptx_line(block.writer, LINE_LABEL, "$loop%u", block.label);
    /* A generator unrolls in C, where it can keep count of its registers. */
    ptx_line(block.writer, LINE_EFFECT, ".pragma \"nounroll\"");
    return block;
}

void ptx_block_close(ptx_block *block)
{
    ptx_writer *w = block->writer;

    block->is_open = false;
    if (!w)
        return;
    if (block->counter.writer) {
        ptx_set(block->counter, ptx_add(block->counter, block->step));
        ptx_value again = ptx_lt(block->counter, block->end);
        ptx_line(w, LINE_EFFECT, "%sbra $loop%u", ptx_spell_guard(again).text, block->label);
        w->loop_depth--;
    }
    w->depth--;
    ptx_line(w, LINE_LABEL, "$end%u", block->label);
}

void ptx_return_if(ptx_value condition)
{
    ptx_line(condition.writer, LINE_EFFECT, "%sret", ptx_spell_guard(condition).text);
}

void ptx_barrier(ptx_writer *w)
{
    ptx_line(w, LINE_EFFECT, "bar.sync 0");
}
