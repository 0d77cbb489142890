/* Floating-point constants, and integer ones with their arithmetic. */
#include "machine/formats.h"
#include "parser.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* An integer is signed unless it, or something that it was made from, needs all 64 bits or says U.
 */
typedef struct integer {
    uint64_t bits;
    bool is_unsigned;
} integer;

static char marker_of(token number)
{
    return (char)(number.length > 1 && *number.text == '0' ? number.text[1] | ' ' : 0);
}

unsigned float_width(token number)
{
    char marker = marker_of(number);

    if (number.kind != NUMBER || marker == 'x')
        return 0;
    if (marker == 'f')
        return 32;
    return marker == 'd' || memchr(number.text, '.', number.length) ||
                   memchr(number.text, 'e', number.length)
               ? 64
               : 0;
}

static uint64_t float_bits(parser *p, token number)
{
    uint64_t bits = 0;
    char *end = NULL;

    if (marker_of(number) == 'f' || marker_of(number) == 'd') {
        if (number.length == 2 + (int)float_width(number) / 4)
            bits = strtoull(number.text + 2, &end, 16);
    } else {
        locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);

        if (!plain)
            reject_for_memory(p);
        bits = f64_bits(strtod_l(number.text, &end, plain));
        freelocale(plain);
    }
    if (end != number.text + number.length)
        reject(p, "'%.*s' is not a number", SPELLING(number));
    return bits;
}

static integer parse_expression(parser *p, int least_precedence, int depth);

static integer parse_term(parser *p, int depth)
{
    integer value = {32, false};

    if (depth > MAX_NESTING)
        reject_routine(p, "the expression nests deeper than the limit of %d", MAX_NESTING);
    if (accept_token(p, "(")) {
        value = parse_expression(p, 1, depth + 1);
        if (!accept_token(p, ")"))
            reject_unsupported(p, "'%.*s' in a constant expression is", SPELLING(p->next));
    } else if (p->next.kind == PUNCTUATION && strchr("+-~!", *p->next.text)) {
        char sign = *take(p).text;

        value = parse_term(p, depth + 1);
        value.bits = sign == '+'   ? value.bits
                     : sign == '-' ? -value.bits
                     : sign == '~' ? ~value.bits
                                   : !value.bits;
        value.is_unsigned = sign == '~' || (sign != '!' && value.is_unsigned);
    } else if (float_width(p->next) || *p->next.text == '.') {
        reject_unsupported(p, "'%.*s' in a constant expression is", SPELLING(p->next));
    } else if (p->next.kind == NUMBER) {
        token number = take(p);

        value.bits = integer_value(p, number);
        value.is_unsigned = value.bits >> 63 || number.text[number.length - 1] == 'U';
    } else if (!accept_token(p, "WARP_SZ")) {
        reject_unexpected(p, "an operand");
    }
    return value;
}

static int precedence_of(token next)
{
    static const char *const levels[] = {"|", "^", "&", "<>", "+-", "*/"};

    for (size_t i = 0; next.kind == PUNCTUATION && i < LENGTH_OF(levels); i++)
        if (strchr(levels[i], *next.text))
            return (int)i + 1;
    return 0;
}

static integer combine(parser *p, char operation, integer a, integer b)
{
    bool is_unsigned = a.is_unsigned || b.is_unsigned;
    uint64_t fill = !a.is_unsigned && a.bits >> 63 ? UINT64_MAX : 0;

    switch (operation) {
    case '|':
        return (integer){a.bits | b.bits, is_unsigned};
    case '^':
        return (integer){a.bits ^ b.bits, is_unsigned};
    case '&':
        return (integer){a.bits & b.bits, is_unsigned};
    case '<':
        return (integer){b.bits < 64 ? a.bits << b.bits : 0, a.is_unsigned};
    case '>':
        return (integer){(b.bits < 64 ? (a.bits ^ fill) >> b.bits : 0) ^ fill, a.is_unsigned};
    case '+':
        return (integer){a.bits + b.bits, is_unsigned};
    case '-':
        return (integer){a.bits - b.bits, is_unsigned};
    case '*':
        return (integer){a.bits * b.bits, is_unsigned};
    default:
        if (!b.bits)
            reject(p, "the constant is divided by zero");
        return (integer){quotient(a.bits, b.bits, !is_unsigned), is_unsigned};
    }
}

static integer parse_expression(parser *p, int least_precedence, int depth)
{
    integer value = parse_term(p, depth);

    for (int precedence; (precedence = precedence_of(p->next)) >= least_precedence;) {
        char operation = *take(p).text;

        if ((operation == '<' || operation == '>') && !accept_token(p, (char[]){operation, 0}))
            reject_unsupported(p, "a comparison of constants is");
        value = combine(p, operation, value, parse_expression(p, precedence + 1, depth));
    }
    return value;
}

uint64_t parse_constant(parser *p, value_type type)
{
    bookmark start = mark_place(p);
    bool negative = accept_token(p, "-");
    token number = p->next;
    unsigned width = float_width(number);

    if (!width && (!is_float(type) || number.kind != NUMBER)) {
        return_to(p, start);

        uint64_t bits = parse_expression(p, 1, 0).bits;
        if (!is_float(type))
            return bits & low_bits(type_bits(type));
    }

    uint64_t bits = width ? float_bits(p, take(p)) : 0;
    if (!width || !(type == F32 || type == F64 || (is_untyped(type) && type_bits(type) == width)))
        reject(p, "the constant '%.*s' does not suit this operand's type", SPELLING(number));
    if (precedence_of(p->next))
        reject_unsupported(p, "arithmetic on floating-point constants is");
    bits ^= (uint64_t)negative << (width - 1);
    if (width == type_bits(type))
        return bits;
    return width == 32 ? f64_bits(as_f32(bits)) : f32_bits((float)as_f64(bits));
}

uint64_t parse_offset(parser *p)
{
    return spells(p->next, "+") || spells(p->next, "-") ? parse_constant(p, S64) : 0;
}
