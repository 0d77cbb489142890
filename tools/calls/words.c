#include "words.h"

#include "failure.h"

#include <string.h>

/* The last is a no-break space, which text pasted from a web page brings. */
static size_t space_at(const char *at)
{
    if (*at == ' ' || *at == '\t')
        return 1;
    return strncmp(at, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

/* Unquotes the word at *at onto itself, and passes the space that ends it. */
static bool take_word(char **at)
{
    char *from = *at, *to = *at;
    char quote = '\0';

    while (*from && (quote || !space_at(from))) {
        char next = *from++;
        if (next == quote) {
            quote = '\0';
        } else if (!quote && (next == '"' || next == '\'')) {
            quote = next;
        } else if (next == '\\' && !*from) {
            return fail("the line ends with a backslash; keep each call on one line");
        } else if (next == '\\' && (!quote || (quote == '"' && strchr("\\\"", *from)))) {
            *to++ = *from++;
        } else {
            *to++ = next;
        }
    }
    *at = from + space_at(from);
    *to = '\0';
    return !quote || fail("the quote %c is never closed", quote);
}

bool words_split(char *line, word_list *words)
{
    words->count = 0;
    for (;;) {
        while (space_at(line))
            line += space_at(line);
        if (!*line || *line == '#')
            return true;
        if (words->count == MAX_WORDS)
            return fail("the line has more than %d words, which is the limit", MAX_WORDS);
        words->at[words->count++] = line;
        if (!take_word(&line))
            return false;
    }
}
