#ifndef TESTS_EMULATOR_FUZZ_PTX_H
#define TESTS_EMULATOR_FUZZ_PTX_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* How many inputs have parsed, and how many of their entries ran with no fault. */
extern unsigned long fuzz_parsed, fuzz_ran;

#endif
