/* inih parses the structure. It sees each line without its indent, which it would take for a
 * continuation, and without its comment and value, which could overflow its small buffer. */
#include "ini_lines.h"

#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <string.h>

typedef struct line_reader {
    FILE *file;
    const char *path;
    arena *memory;
    list *assignments;
    ptxrt_status status;
    int number;
    const char *value; /* of the current line */
    char line[INI_LONGEST_LINE + 1];
} line_reader;

/* Pasting brings no-break and zero-width spaces, and editors a byte order mark. */
static void clean_invisibles(char *line)
{
    char *to = line;

    for (const char *from = line; *from;) {
        if (from[0] == '\xc2' && from[1] == '\xa0') {
            *to++ = ' ';
            from += 2;
        } else if ((from[0] == '\xe2' && from[1] == '\x80' && from[2] == '\x8b') ||
                   (from[0] == '\xef' && from[1] == '\xbb' && from[2] == '\xbf')) {
            from += 3;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, " \t\f\v");
}

static char *trim(char *text)
{
    char *start = skip_blanks(text), *end = start;

    for (char *at = start; *at; at = skip_blanks(at))
        end = ++at;
    *end = '\0';
    return start;
}

static char *refuse(line_reader *reader, const char *why)
{
    reader->status = fail(PTXRT_BAD_CONFIG, "%s:%d: %s", reader->path, reader->number, why);
    return NULL;
}

/* Where the comment starts, or NULL. A value in quotes may hold anything. */
static char *find_comment(char *line)
{
    bool in_value = false;

    for (char *at = line; *at;) {
        char *next = skip_blanks(at);
        if ((*next == '#' || *next == ';') && (next > at || at == line))
            return next;
        if (!*next)
            break;
        at = next + 1;
        if (!in_value && (*next == '=' || *next == ':')) {
            char *value = skip_blanks(at);
            char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
            at = closing ? closing + 1 : at;
            in_value = true;
        }
    }
    return NULL;
}

static bool strip_comment(char *line, size_t length)
{
    line[length] = '\0';
    clean_invisibles(line);
    char *comment = find_comment(line);
    if (comment)
        *comment = '\0';
    return comment != NULL;
}

/* The next line, trimmed and without its comment; NULL at the end or on an error. */
static char *read_line(line_reader *reader)
{
    size_t length = 0;
    bool in_long_comment = false;
    int c = getc(reader->file);

    if (c == EOF)
        return NULL;
    if (++reader->number == INT_MAX)
        return refuse(reader, "the file has too many lines");
    for (; c != EOF && c != '\n' && c != '\r'; c = getc(reader->file)) {
        if (c == '\0')
            return refuse(reader, "the file holds a NUL byte, as UTF-16 does; save it as UTF-8");
        if (length < INI_LONGEST_LINE) {
            reader->line[length++] = (char)c;
        } else if (!in_long_comment) {
            in_long_comment = strip_comment(reader->line, length);
            if (!in_long_comment)
                return refuse(reader, "the line is longer than 8192 bytes");
        }
    }
    if (c == '\r' && (c = getc(reader->file)) != '\n')
        ungetc(c, reader->file);
    strip_comment(reader->line, length);
    return trim(reader->line);
}

static char *unquote(line_reader *reader, char *value)
{
    size_t length = strlen(value);

    if (strncmp(value, "\xe2\x80\x9c", 3) == 0 || strncmp(value, "\xe2\x80\x98", 3) == 0)
        return refuse(reader, "the value is in typographic quotes; use straight ones, or none");
    if (*value != '"' && *value != '\'')
        return value;
    if (strchr(value + 1, *value) != value + length - 1)
        return refuse(reader, "a value that opens with a quote must end at the closing one");
    value[length - 1] = '\0';
    return value + 1;
}

static char *pass_section(line_reader *reader, char *line, char *out, int size)
{
    char *closing = strchr(line, ']');

    if (!closing)
        return refuse(reader, "the section's name lacks its closing ']'");
    if (*skip_blanks(closing + 1) && !strchr("#;", closing[1]))
        return refuse(reader, "text follows the section's name; give it a line of its own");
    *closing = '\0';
    snprintf(out, (size_t)size, "[%.40s]\n", trim(line + 1));
    return out;
}

static char *pass_assignment(line_reader *reader, char *line, char *out, int size)
{
    char *separator = line + strcspn(line, "=:");

    if (!*separator || separator == line)
        return refuse(reader, "expected 'key = value', '[section]' or a comment after '#'");
    *separator = '\0';
    reader->value = unquote(reader, trim(separator + 1));
    if (!reader->value)
        return NULL;
    if (snprintf(out, (size_t)size, "%s=\n", trim(line)) >= size - 1)
        return refuse(reader, "the key is too long");
    return out;
}

static char *next_line(char *out, int size, void *stream)
{
    line_reader *reader = stream;
    char *line = reader->status == PTXRT_OK ? read_line(reader) : NULL;

    if (!line)
        return NULL;
    if (*line == '[')
        return pass_section(reader, line, out, size);
    if (*line)
        return pass_assignment(reader, line, out, size);
    snprintf(out, (size_t)size, "\n");
    return out;
}

static int keep_assignment(void *user, const char *section, const char *key, const char *unused)
{
    line_reader *reader = user;
    arena *memory = reader->memory;

    (void)unused;
    if (reader->assignments->count == INI_MOST_ASSIGNMENTS) {
        refuse(reader, "the file has more than 10000 settings");
        return 0;
    }
    ptxrt_setting *setting = list_add(reader->assignments, memory, sizeof *setting);
    if (setting) {
        setting->section = arena_printf(memory, "%s", section);
        setting->key = arena_printf(memory, "%s", key);
        setting->value = arena_printf(memory, "%s", reader->value);
        setting->origin = arena_printf(memory, "%s:%d", reader->path, reader->number);
    }
    if (memory->exhausted)
        reader->status = fail_no_memory();
    return !memory->exhausted;
}

ptxrt_status ini_lines_read(FILE *file, const char *path, arena *memory, list *assignments)
{
    line_reader reader = {.file = file, .path = path, .memory = memory, .assignments = assignments};
    int bad_line = ini_parse_stream(next_line, &reader, keep_assignment, &reader);

    TRY(reader.status);
    if (ferror(file))
        return fail(PTXRT_BAD_CONFIG, "%s: cannot read it: %s", path, strerror(errno));
    if (bad_line < 0)
        return fail_no_memory();
    if (bad_line)
        return fail(PTXRT_BAD_CONFIG, "%s:%d: the line is malformed", path, bad_line);
    return PTXRT_OK;
}
