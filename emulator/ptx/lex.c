/* Tokens, and the parser's way of giving up. */
#include "parser.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void quote_line(char quote[QUOTE_BYTES], const char *text, uint32_t line)
{
    size_t length = 0;

    for (; line > 1 && *text; text++)
        line -= *text == '\n';
    text += strspn(text, " \t");
    for (; *text && *text != '\n' && *text != '\r' && length < QUOTE_BYTES - 1; text++) {
        if (*text != ' ' && *text != '\t')
            quote[length++] = *text > ' ' && *text <= '~' ? *text : '?';
        else if (text[1] != ' ' && text[1] != '\t')
            quote[length++] = ' ';
    }
    quote[length] = '\0';
}

void describe_line(char *message, const char *text, uint32_t line, const char *cause)
{
    char quote[QUOTE_BYTES];

    quote_line(quote, text, line);
    snprintf(message, MESSAGE_BYTES, "PTX line %u: %.400s: `%s`", line, cause, quote);
}

void reject(parser *p, const char *format, ...)
{
    char cause[MESSAGE_BYTES / 2];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    describe_line(p->message, p->program->text, p->statement_line, cause);
    longjmp(*p->escape, 1);
}

void reject_routine(parser *p, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(p->message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    p->is_outside_subset = true;
    longjmp(*p->escape, 1);
}

void reject_directive(parser *p)
{
    reject_unsupported(p, "unknown directive '%.*s', or one", SPELLING(p->next));
}

void reject_unexpected(parser *p, const char *wanted)
{
    if (p->next.kind == END)
        reject(p, "expected %s, but the text ends", wanted);
    reject(p, "expected %s, not '%.*s'", wanted, SPELLING(p->next));
}

void reject_for_memory(parser *p)
{
    p->failure = CUDA_ERROR_OUT_OF_MEMORY;
    snprintf(p->message, MESSAGE_BYTES, "out of memory while reading PTX");
    longjmp(*p->escape, 1);
}

static _Noreturn void reject_here(parser *p, const char *cause)
{
    p->statement_line = p->line;
    reject(p, "%s", cause);
}

static void skip_blanks(parser *p)
{
    for (;;) {
        const char *end = p->at + 1;

        if (p->at[0] == '/' && p->at[1] == '/') {
            end = strchrnul(p->at, '\n');
        } else if (p->at[0] == '/' && p->at[1] == '*') {
            for (end++; end[0] != '*' || end[1] != '/'; end++)
                if (!*end)
                    reject_here(p, "this comment is never closed");
            end += 2;
        } else if (*p->at != ' ' && (*p->at < '\t' || *p->at > '\r')) {
            return;
        }
        for (; p->at < end; p->at++)
            p->line += *p->at == '\n';
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word_character(char c)
{
    return ((c | ' ') >= 'a' && (c | ' ') <= 'z') || is_digit(c) || c == '_' || c == '$' ||
           c == '.' || c == '%';
}

static const char *end_of_word(const char *start)
{
    const char *at = start;
    bool is_decimal = is_digit(*start) && (is_digit(start[1]) || strchr(".eE", start[1]));

    for (;;) {
        if (*start == '.' && *at == '.' && at > start)
            return at;
        if (at[0] == ':' && at[1] == ':')
            at += 2;
        else if (is_word_character(*at) ||
                 (is_decimal && (*at == '-' || *at == '+') && (at[-1] | ' ') == 'e'))
            at++;
        else
            return at;
    }
}

token take(parser *p)
{
    token taken = p->next;

    skip_blanks(p);
    token next = {PUNCTUATION, p->at, 1, p->line};
    if (!*p->at) {
        next.kind = END;
        next.length = 0;
    } else if (is_word_character(*p->at)) {
        next.kind = is_digit(*p->at) ? NUMBER : WORD;
        next.length = (int)(end_of_word(p->at) - p->at);
    } else if (*p->at == '"') {
        next.kind = STRING;
        while (p->at[next.length] != '"') {
            if (!p->at[next.length] || p->at[next.length] == '\n')
                reject_here(p, "this string is never closed");
            next.length++;
        }
        next.length++;
    }
    p->at += next.length;
    p->next = next;
    return taken;
}

bookmark mark_place(const parser *p)
{
    return (bookmark){p->at, p->line, p->next};
}

void return_to(parser *p, bookmark place)
{
    p->at = place.at;
    p->line = place.line;
    p->next = place.next;
}

void start_statement(parser *p)
{
    p->statement_line = p->next.line;
}

bool spells(token word, const char *text)
{
    return *word.text == *text && !strncmp(word.text, text, word.length) && !text[word.length];
}

bool accept_token(parser *p, const char *text)
{
    if (!spells(p->next, text))
        return false;
    take(p);
    return true;
}

void expect(parser *p, const char *text)
{
    if (accept_token(p, text))
        return;

    char wanted[32];
    snprintf(wanted, sizeof wanted, "'%s'", text);
    reject_unexpected(p, wanted);
}

token expect_name(parser *p)
{
    if (p->next.kind != WORD || *p->next.text == '.')
        reject_unexpected(p, "a name");
    return take(p);
}

uint64_t integer_value(parser *p, token number)
{
    const char *at = number.text;
    const char *end = at + number.length;
    unsigned base = *at == '0' ? 8 : 10;
    uint64_t value = 0;

    end -= end[-1] == 'U';
    if (end - at > 2 && *at == '0' && strchr("xXbB", at[1])) {
        base = (at[1] | ' ') == 'x' ? 16 : 2;
        at += 2;
    }
    for (; at < end; at++) {
        unsigned digit = is_digit(*at) ? (unsigned)(*at - '0') : (unsigned)((*at | ' ') - 'a') + 10;

        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            reject(p, "'%.*s' is not a 64-bit integer", SPELLING(number));
    }
    return value;
}

uint32_t expect_count(parser *p, uint32_t most, const char *what)
{
    if (p->next.kind != NUMBER)
        reject_unexpected(p, "a number");

    uint64_t count = integer_value(p, take(p));
    if (count > most)
        reject(p, "%s is over the limit of %u", what, most);
    return (uint32_t)count;
}

uint32_t skip_group(parser *p, const char *open, const char *close)
{
    uint32_t items = 1;

    for (uint32_t depth = accept_token(p, open); depth;) {
        if (p->next.kind == END)
            expect(p, close);

        token skipped = take(p);
        items += depth == 1 && spells(skipped, ",");
        depth += spells(skipped, open) - spells(skipped, close);
    }
    return items;
}

void skip_statement(parser *p)
{
    while (p->next.kind != END && !spells(p->next, ";"))
        take(p);
    expect(p, ";");
}

/* Debugging information and hints change nothing here. */
bool skip_annotation(parser *p)
{
    uint32_t line = p->next.line;

    if (accept_token(p, ".loc") || accept_token(p, ".file")) {
        while (p->next.kind != END && p->next.line == line)
            take(p);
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
