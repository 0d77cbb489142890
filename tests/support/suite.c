#include "suite.h"

#include <stdio.h>
#include <stdlib.h>

enum { SECONDS_PER_TEST = 600, AUTOMAKE_SKIP = 77 };

TCase *add_case(Suite *suite, const char *name)
{
    TCase *added = tcase_create(name);

    tcase_set_timeout(added, SECONDS_PER_TEST);
    suite_add_tcase(suite, added);
    return added;
}

int run_suite(Suite *suite)
{
    SRunner *runner = srunner_create(suite);

    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int skip_suite(const char *why)
{
    printf("skipped: %s\n", why);
    return AUTOMAKE_SKIP;
}
