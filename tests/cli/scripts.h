/* Runs shell scripts as a user would type them, each in an empty directory of its own.
 *
 * `ptxrt` is the one in the build tree, on the emulator. $NPY holds files that NumPy wrote, and
 * $SAMPLE is the sample plugin, whose kernel `copy` is installed beside the built-in ones. */
#ifndef TESTS_CLI_SCRIPTS_H
#define TESTS_CLI_SCRIPTS_H

#include "support/suite.h"

typedef struct script {
    const char *text;
    int status;
    /* Pieces joined by '~', which must come in this order in the output and then the errors. With
     * --json in the script, the output must be JSON, and is compacted with ' for ". */
    const char *says;
} script;

/* Also checks that no temporary file is left, and no out.npy after a failure. */
void run_script(const script *row);

/* Defines a test of each row of a table. */
#define SCRIPT_TEST(table)                                                                         \
    START_TEST(table##_test)                                                                       \
    {                                                                                              \
        run_script(&(table)[_i]);                                                                  \
    }                                                                                              \
    END_TEST

#define ADD_SCRIPTS(suite, table)                                                                  \
    tcase_add_loop_test(add_case(suite, #table), table##_test, 0, COUNT_OF(table))

#endif
