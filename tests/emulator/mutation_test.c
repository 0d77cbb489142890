/* A quick, seeded stand-in for the fuzzer: damaged PTX is refused or run, and never crashes. */
#include "fuzz_ptx.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

START_TEST(damaged_text_is_survived)
{
    enum { ROUNDS = 150 };
    static const char replacements[] = "0123456789012345678901234567890123456789{};,[]@!-. x%\n";
    unsigned short seed[3] = {7, 8, 9};
    char *text = read_source_file("nvcc_kernels.ptx");
    size_t length = strlen(text);

    for (int round = 0; round < ROUNDS; round++) {
        size_t at = nrand48(seed) % length;

        at += strcspn(text + at, "0123456789");
        char kept = text[at];
        text[at] = replacements[nrand48(seed) % (sizeof replacements - 1)];
        LLVMFuzzerTestOneInput((const uint8_t *)text, round % 10 ? length : at);
        text[at] = kept;
    }
    free(text);
    ck_assert_uint_gt(fuzz_parsed, ROUNDS / 10);
    ck_assert_uint_lt(fuzz_parsed, ROUNDS);
    ck_assert_uint_gt(fuzz_ran, 0);
}

int main(void)
{
    Suite *suite = suite_create("mutation");

    tcase_add_test(add_case(suite, "nvcc's PTX"), damaged_text_is_survived);
    return run_suite(suite);
}
