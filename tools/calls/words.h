/* Splits a line into words as a shell does, with quotes, backslashes and comments, but expands
 * nothing. */
#ifndef TOOLS_WORDS_H
#define TOOLS_WORDS_H

#include <stdbool.h>

enum { MAX_WORDS = 64 };

typedef struct word_list {
    int count;
    char *at[MAX_WORDS];
} word_list;

/* Rewrites `line` in place, and the words point into it. */
bool words_split(char *line, word_list *words);

#endif
