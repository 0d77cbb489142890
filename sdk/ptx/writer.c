#include "instruction.h"

#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { STATIC_SHARED_BYTES = 48 << 10, MULTIPROCESSOR_REGISTERS = 65536, MOST_BLOCKS = 16 };

void ptx_mistake(ptx_writer *w, const char *format, ...)
{
    if (!w || w->status != PTXRT_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(w->mistake, sizeof w->mistake, format, arguments);
    va_end(arguments);
    w->status = PTXRT_INVALID;
}

static void run_out_of_memory(ptx_writer *w)
{
    ptx_mistake(w, "out of memory");
    w->status = PTXRT_NO_MEMORY;
}

void ptx_line(ptx_writer *w, int kind, const char *format, ...)
{
    if (!w || w->status != PTXRT_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (fputc(kind, w->body) < 0 || vfprintf(w->body, format, arguments) < 0 ||
        fputc('\n', w->body) < 0)
        run_out_of_memory(w);
    va_end(arguments);
}

void ptx_comment(ptx_writer *w, const char *text)
{
    char safe[100] = "";

    for (size_t i = 0; text[i] && i + 1 < sizeof safe; i++)
        safe[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
    ptx_line(w, LINE_COMMENT, "%s", safe);
}

static bool is_identifier(const char *name)
{
    static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

    return name && name[0] > '9' && name[strspn(name, allowed)] == '\0';
}

void ptx_begin(ptx_writer *w, const ptxrt_target *target, ptx_kernel kernel)
{
    *w = (ptx_writer){.kernel = kernel, .target = target, .ptx_version = target->ptx_version};
    w->body = open_memstream(&w->text, &w->text_bytes);
    if (!w->body)
        run_out_of_memory(w);
    if (!is_identifier(kernel.entry))
        ptx_mistake(w, "the entry's name is not an identifier");
    if (kernel.threads == 0 || kernel.argument_bytes == 0)
        ptx_mistake(w, "the kernel's threads and argument_bytes must be set");
    if (ptx_has(w, PTXRT_FEATURE_DEPENDENT_LAUNCH)) {
        ptx_line(w, LINE_EFFECT, "griddepcontrol.wait");
        ptx_line(w, LINE_EFFECT, "griddepcontrol.launch_dependents");
    }
}

static void print_head(const ptx_writer *w, FILE *out)
{
    static const char *const bank_types[PTX_REGISTER_BANKS] = {"pred", "b16", "b32", "b64"};

    fprintf(out, ".version %u.%u\n.target sm_%u\n.address_size 64\n\n", w->ptx_version / 10,
            w->ptx_version % 10, w->target->sm);
    if (w->has_dynamic_shared)
        fputs(".extern .shared .align 16 .b8 dynamic_bytes[];\n\n", out);
    fprintf(out, ".visible .entry %s(.param .align 8 .b8 arguments[%u])\n.maxntid %u, 1, 1\n",
            w->kernel.entry, w->kernel.argument_bytes, w->kernel.threads);
    if (w->kernel.least_blocks)
        fprintf(out, ".minnctapersm %u\n", w->kernel.least_blocks);
    fputs("{\n", out);
    for (int bank = 0; bank < PTX_REGISTER_BANKS; bank++)
        if (w->registers[bank])
            fprintf(out, "    .reg .%s %%%c<%u>;\n", bank_types[bank], BANK_LETTERS[bank],
                    w->registers[bank] + 1);
    if (w->shared_bytes)
        fprintf(out, "    .shared .align 16 .b8 shared_bytes[%u];\n", w->shared_bytes);
}

static void print_body(const ptx_writer *w, FILE *out)
{
    const char *end = w->text + w->text_bytes;
    const char *comment = NULL; /* held back, since its whole phase may have been dropped */
    int comment_length = 0;

    for (const char *line = w->text; line < end;) {
        const char *text = line + 1;
        int length = (int)strcspn(text, "\n");

        if (*line == LINE_COMMENT) {
            comment = text;
            comment_length = length;
        } else if (*line == LINE_LABEL) {
            fprintf(out, "%.*s:\n", length, text);
        } else if (*line) {
            if (comment)
                fprintf(out, "\n    // %.*s\n", comment_length, comment);
            comment = NULL;
            fprintf(out, "    %.*s;\n", length, text);
        }
        line = text + length + 1;
    }
    fputs("    ret;\n}\n", out);
}

static ptxrt_status deliver(ptx_writer *w, ptxrt_host *host)
{
    char *module = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&module, &bytes);
    bool whole = false;

    if (out) {
        print_head(w, out);
        print_body(w, out);
        whole = !ferror(out);
        whole = fclose(out) == 0 && whole && module;
    }
    if (!whole)
        run_out_of_memory(w);
    ptxrt_status status = whole ? host->write_ptx(host, module, bytes) : w->status;
    free(module);
    return status;
}

ptx_cost ptx_close_body(ptx_writer *w)
{
    ptx_cost cost = {0};

    if (w->depth)
        ptx_mistake(w, "a PTX_IF or PTX_FOR was left by break or return");
    if (w->shared_bytes > STATIC_SHARED_BYTES)
        ptx_mistake(w, "%u bytes of shared memory pass the limit of 48 KB", w->shared_bytes);
    if (!w->body)
        return cost;
    if (fclose(w->body) != 0 || !w->text || (w->status == PTXRT_OK && !ptx_drop_unused(w, &cost)))
        run_out_of_memory(w);
    w->body = NULL;
    if (w->kernel.least_blocks == PTX_BUDGET_REGISTERS && w->status == PTXRT_OK) {
        uint32_t blocks = MULTIPROCESSOR_REGISTERS / (w->kernel.threads * cost.registers);
        blocks = w->enough_blocks && w->enough_blocks < blocks ? w->enough_blocks : blocks;
        w->kernel.least_blocks = blocks < 1 ? 1 : blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS;
    }
    return cost;
}

void ptx_abandon(ptx_writer *w)
{
    ptx_close_body(w);
    tdestroy(w->written, free);
    free(w->text);
    w->written = w->text = NULL;
}

ptxrt_status ptx_finish(ptx_writer *w, ptxrt_host *host)
{
    ptx_close_body(w);
    ptxrt_status status = w->status == PTXRT_OK ? deliver(w, host) : w->status;
    if (w->status != PTXRT_OK)
        host->set_reason(host, w->mistake);
    ptx_abandon(w);
    return status;
}
