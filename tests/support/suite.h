/* What every Check program shares. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <check.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A new case in the suite, with a time limit that allows for sanitizers on a busy machine. */
TCase *add_case(Suite *suite, const char *name);

/* Runs and frees the suite, and gives the program's exit status. */
int run_suite(Suite *suite);

/* Says why, and gives the exit status that Automake shows as a skip. */
int skip_suite(const char *why);

#endif
