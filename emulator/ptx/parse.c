/* A module's structure: its header and its declarations. */
#include "parser.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The PTX version that brought each target. */
static const struct {
    unsigned sm, version;
} targets[] = {{50, 40}, {52, 41},  {53, 42},  {60, 50},  {61, 50},  {62, 50},  {70, 60},
               {72, 61}, {75, 63},  {80, 70},  {86, 71},  {87, 74},  {88, 90},  {89, 78},
               {90, 78}, {100, 86}, {101, 86}, {103, 88}, {110, 90}, {120, 87}, {121, 88}};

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
        reject_unsupported(p, "unknown target '%.*s', or one", SPELLING(name));
    if (!target_runs(p, suffix))
        reject(p, "code for %.*s does not run on this sm_%u device", SPELLING(name), p->device_sm);
    while (accept_token(p, ","))
        expect_name(p);
}

static void parse_declaration(parser *p)
{
    bool is_extern = accept_token(p, ".extern");

    if (!is_extern && !accept_token(p, ".visible") && !accept_token(p, ".weak"))
        accept_token(p, ".common");
    if (accept_token(p, ".shared")) {
        parse_variable(p, SHARED, is_extern);
        expect(p, ";");
    } else if (spells(p->next, ".global") || spells(p->next, ".const")) {
        parse_module_variable(p, spells(take(p), ".global") ? GLOBAL : CONSTANT, is_extern);
    } else if (spells(p->next, ".entry") || spells(p->next, ".func")) {
        parse_routine(p, spells(take(p), ".entry"));
    } else if (!skip_annotation(p)) {
        reject_directive(p);
    }
}

static void require_an_entry_that_runs(parser *p)
{
    const routine *refused = NULL;

    for (uint32_t i = 0; i < p->program->routine_count; i++) {
        const routine *each = p->program->routines[i];

        if (each->is_entry && !each->refusal)
            return;
        refused = !refused && each->is_entry ? each : refused;
    }
    if (refused) {
        p->statement_line = refused->refused_line;
        reject(p, "%s", refused->refusal);
    }
}

static void parse_module(parser *p)
{
    p->variables[SHARED][DYNAMIC_SHARED] =
        (variable){.name = "dynamic shared memory", .address = VARIABLE_MARGIN};
    p->reserved_shared = (symbol){.name = {WORD, "reserved shared memory", 22, 0},
                                  .index = p->last_variable_id = RESERVED_SHARED_ID,
                                  .count = RESERVED_SHARED_BYTES,
                                  .space = SHARED,
                                  .alignment = 16};
    open_scope(p);
    take(p);
    parse_version(p);
    parse_target(p);
    start_statement(p);
    expect(p, ".address_size");
    expect(p, "64");
    while (p->next.kind != END) {
        start_statement(p);
        parse_declaration(p);
    }
    require_an_entry_that_runs(p);
}

static void copy_text(parser *p, const char *text, size_t length)
{
    while (length && !text[length - 1])
        length--;
    p->at = p->program->text = memcpy(allocate(p, length + 1), text, length);
    for (size_t i = 0; i < length; i++) {
        if (!text[i] || (text[i] & 0x80))
            reject(p, "byte 0x%02x is not allowed: PTX is ASCII text", (unsigned char)text[i]);
        p->statement_line += text[i] == '\n';
    }
}

static CUresult try_to_parse(parser *p, const char *text, size_t length)
{
    if (setjmp(*p->escape))
        return p->failure;
    copy_text(p, text, length);
    parse_module(p);
    return CUDA_SUCCESS;
}

CUresult parse_program(program *parsed, const char *text, size_t length, ptx_reader reader,
                       char *message)
{
    jmp_buf escape;
    parser p = {.program = parsed,
                .escape = &escape,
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
    if (p.is_outside_subset)
        describe_line(message, parsed->text, p.statement_line, strdupa(message));
    forget_symbols(&p);
    if (result)
        free_program(parsed);
    return result;
}
