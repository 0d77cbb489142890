/* A module's structure: its header, its entries and their statements. */
#include "parser.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_SHARED_GRANULE = 16 };

/* The PTX version that brought each target. */
static const struct {
    unsigned sm, version;
} targets[] = {{50, 40}, {52, 41},  {53, 42},  {60, 50},  {61, 50},  {62, 50},  {70, 60},
               {72, 61}, {75, 63},  {80, 70},  {86, 71},  {87, 74},  {88, 90},  {89, 78},
               {90, 78}, {100, 86}, {101, 86}, {103, 88}, {110, 90}, {120, 87}, {121, 88}};

static void start_statement(parser *p)
{
    p->statement_line = p->next.line;
}

static void parse_version(parser *p)
{
    start_statement(p);
    expect(p, ".version");

    const char *digits = p->next.text;
    char *end;
    unsigned long major = strtoul(digits, &end, 10);
    if (p->next.kind != NUMBER || end != digits + p->next.length - 2 || end[0] != '.' ||
        end[1] < '0' || end[1] > '9')
        reject_unexpected(p, "a version such as 8.0");
    if (major > NEWEST_PTX_VERSION || major * 10 + (end[1] - '0') > p->newest_version) {
        p->failure = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
        reject(p, "this driver reads PTX up to version %u.%u", p->newest_version / 10,
               p->newest_version % 10);
    }
    p->version = major * 10 + (end[1] - '0');
    take(p);
}

/* Plain targets run forward, "f" ones within their family, and "a" ones on their own SM only. */
static bool target_runs(const parser *p, char suffix)
{
    if (suffix == 'a')
        return p->target_sm == p->device_sm;
    return p->target_sm <= p->device_sm &&
           (suffix != 'f' || p->target_sm / 10 == p->device_sm / 10);
}

static void parse_target(parser *p)
{
    start_statement(p);
    expect(p, ".target");

    token name = expect_name(p);
    char suffix = name.text[name.length - 1];
    token plain = name;
    plain.length -= suffix == 'a' || suffix == 'f';
    for (size_t i = 0; i < LENGTH_OF(targets); i++) {
        char spelling[16];

        snprintf(spelling, sizeof spelling, "sm_%u", targets[i].sm);
        if (!spells(plain, spelling))
            continue;
        if (p->version < targets[i].version)
            reject(p, "%s needs PTX version %u.%u", spelling, targets[i].version / 10,
                   targets[i].version % 10);
        p->target_sm = targets[i].sm;
    }
    if (!p->target_sm)
        reject(p, "unknown target '%.*s', or one " OUTSIDE_SUBSET, SPELLING(name));
    if (!target_runs(p, suffix))
        reject(p, "code for %.*s does not run on this sm_%u device", SPELLING(name), p->device_sm);
    while (accept_token(p, ","))
        expect_name(p);
}

static void open_scope(parser *p)
{
    scope *inner = allocate(p, sizeof *inner);

    inner->outer = p->scope;
    p->scope = inner;
}

/* Debugging information and hints change nothing here. */
static bool skip_annotation(parser *p)
{
    if (spells(p->next, ".loc") || spells(p->next, ".file")) {
        skip_line(p, p->next.line);
    } else if (accept_token(p, ".pragma")) {
        while (p->next.kind == STRING || spells(p->next, ","))
            take(p);
        expect(p, ";");
    } else if (accept_token(p, ".section")) {
        while (p->next.kind != END && !spells(p->next, "}"))
            take(p);
        expect(p, "}");
    } else {
        return false;
    }
    return true;
}

static instruction *add_instruction(parser *p)
{
    kernel *k = p->kernel;

    if (k->length == p->code_capacity) {
        uint32_t capacity = k->length ? 2 * k->length : 4;
        instruction *grown = reallocarray(k->code, capacity, sizeof *grown);

        if (!grown)
            reject_for_memory(p);
        k->code = grown;
        p->code_capacity = capacity;
    }
    k->code[k->length] = (instruction){.guard = TRUE_PREDICATE, .line = p->statement_line};
    return &k->code[k->length++];
}

static void parse_instruction_or_label(parser *p)
{
    bool is_guarded = accept_token(p, "@");
    operand guard = is_guarded ? parse_predicate(p) : (operand){.index = TRUE_PREDICATE};
    token name = expect_name(p);

    if (!is_guarded && accept_token(p, ":")) {
        declare(p, name, A_LABEL)->index = p->kernel->length;
        return;
    }

    instruction *in = add_instruction(p);
    in->guard = guard.index;
    in->guard_flip = guard.negated ? UINT32_MAX : 0;
    decode_instruction(p, name, in);
    expect(p, ";");
}

static _Noreturn void reject_directive(parser *p)
{
    reject(p, "unknown directive '%.*s', or one " OUTSIDE_SUBSET, SPELLING(p->next));
}

static void parse_statement(parser *p)
{
    if (*p->next.text != '.') {
        parse_instruction_or_label(p);
    } else if (accept_token(p, ".reg")) {
        parse_registers(p);
    } else if (spells(p->next, ".shared") || spells(p->next, ".local")) {
        parse_variable(p, spells(take(p), ".shared") ? SHARED : LOCAL, false);
        expect(p, ";");
    } else if (!skip_annotation(p)) {
        reject_directive(p);
    }
}

static void parse_body(parser *p)
{
    expect(p, "{");
    for (unsigned depth = 1; depth;) {
        if (p->next.kind == END)
            reject_unexpected(p, "'}'");
        start_statement(p);
        if (accept_token(p, "{")) {
            if (++depth > MAX_NESTING)
                reject(p, "braces nest deeper than the limit of %d", MAX_NESTING);
            open_scope(p);
        } else if (accept_token(p, "}")) {
            depth--;
            p->scope = p->scope->outer;
        } else {
            parse_statement(p);
        }
    }
}

static uint64_t parse_dimensions(parser *p, uint32_t sizes[3])
{
    for (int i = 0; i < 3; i++) {
        sizes[i] = i == 0 || accept_token(p, ",") ? expect_count(p, 1024, "the dimension") : 1;
        if (!sizes[i])
            reject(p, "a dimension is 0");
    }
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

static void parse_entry_directive(parser *p)
{
    kernel *k = p->kernel;
    token name = p->next;
    uint32_t sizes[3];

    start_statement(p);
    if (accept_token(p, ".maxntid"))
        k->max_threads = parse_dimensions(p, sizes);
    else if (accept_token(p, ".reqntid"))
        parse_dimensions(p, k->required_block);
    else if (accept_token(p, ".minnctapersm") || accept_token(p, ".maxnreg"))
        expect_count(p, 1024, "the hint");
    else if (accept_token(p, ".reqnctapercluster"))
        parse_dimensions(p, k->required_cluster);
    else if (accept_token(p, ".maxclusterrank"))
        k->max_cluster_blocks = expect_count(p, 1024, "the cluster size");
    else if (accept_token(p, ".explicitcluster"))
        k->needs_cluster = true;
    else if (!skip_annotation(p))
        reject_directive(p);
    if (k->needs_cluster || k->required_cluster[0] || k->max_cluster_blocks)
        require_sm(p, 90, name);
    if (k->max_threads && k->required_block[0])
        reject(p, ".maxntid and .reqntid cannot both be given");
}

static void parse_parameters(parser *p)
{
    if (!accept_token(p, "(") || accept_token(p, ")"))
        return;
    do {
        start_statement(p);
        expect(p, ".param");
        address_of(p, parse_variable(p, PARAM, false));
    } while (accept_token(p, ","));
    expect(p, ")");
}

static void resolve_jumps(parser *p)
{
    for (; p->jumps; p->jumps = p->jumps->next) {
        const symbol *label = look_up(p, p->jumps->from, p->jumps->label, A_LABEL);

        if (!label) {
            p->statement_line = p->jumps->label.line;
            reject(p, "there is no label '%.*s'", SPELLING(p->jumps->label));
        }
        p->jumps->target->index = label->index;
    }
}

static void finish_entry(parser *p)
{
    instruction *last = add_instruction(p);

    /* Running off the end is a return. */
    last->run = flow_opcodes[0].run;
    resolve_jumps(p);
    assign_slots(p);
    for (int i = PARAM; i <= SHARED; i++) {
        layout *space = &p->kernel->spaces[i];
        size_t bytes = space->count * sizeof(variable);

        space->variables = memcpy(allocate(p, bytes), p->variables[i], bytes);
    }
}

static void parse_entry(parser *p)
{
    token name = expect_name(p);
    kernel *k = allocate(p, sizeof *k);

    declare(p, name, AN_ENTRY);
    *k = (kernel){.next = p->program->kernels,
                  .name = copy_name(p, name),
                  .text = p->text,
                  .predicate_count = FIRST_PREDICATE,
                  .spaces[SHARED].count = DYNAMIC_SHARED + 1,
                  .shared_granule = WIDEST_SHARED_GRANULE};
    p->program->kernels = p->kernel = k;
    p->code_capacity = 0;
    p->register_count = FIRST_REGISTER;
    open_scope(p);
    parse_parameters(p);
    while (*p->next.text == '.')
        parse_entry_directive(p);
    parse_body(p);
    finish_entry(p);
}

static void parse_module(parser *p)
{
    p->variables[SHARED][DYNAMIC_SHARED] =
        (variable){.name = "dynamic shared memory", .address = VARIABLE_MARGIN};
    open_scope(p);
    take(p);
    parse_version(p);
    parse_target(p);
    start_statement(p);
    expect(p, ".address_size");
    expect(p, "64");
    while (p->next.kind != END) {
        start_statement(p);
        bool is_extern = accept_token(p, ".extern");
        if (!is_extern && !accept_token(p, ".visible"))
            accept_token(p, ".weak");
        if (accept_token(p, ".shared")) {
            parse_variable(p, SHARED, is_extern);
            expect(p, ";");
        } else if (accept_token(p, ".entry")) {
            parse_entry(p);
        } else if (!skip_annotation(p) && !skip_unsupported_declaration(p)) {
            reject_directive(p);
        }
    }
}

static void copy_text(parser *p, const char *text, size_t length)
{
    while (length && !text[length - 1])
        length--;
    p->at = p->text = memcpy(allocate(p, length + 1), text, length);
    for (size_t i = 0; i < length; i++) {
        if (!text[i] || (text[i] & 0x80))
            reject(p, "byte 0x%02x is not allowed: PTX is ASCII text", (unsigned char)text[i]);
        p->statement_line += text[i] == '\n';
    }
}

static CUresult try_to_parse(parser *p, const char *text, size_t length)
{
    if (setjmp(p->escape))
        return p->failure;
    copy_text(p, text, length);
    parse_module(p);
    return CUDA_SUCCESS;
}

CUresult parse_program(program *parsed, const char *text, size_t length, ptx_reader reader,
                       char *message)
{
    parser p = {.program = parsed,
                .line = 1,
                .statement_line = 1,
                .device_sm = reader.sm,
                .newest_version = reader.newest_version,
                .failure = CUDA_ERROR_INVALID_PTX,
                .message = message};

    *parsed = (program){0};
    if (length > MAX_TEXT_BYTES) {
        snprintf(message, MESSAGE_BYTES, "the PTX is over the limit of %d bytes", MAX_TEXT_BYTES);
        return CUDA_ERROR_INVALID_PTX;
    }

    CUresult result = try_to_parse(&p, text, length);
    forget_symbols(&p);
    if (result)
        free_program(parsed);
    return result;
}
