/* The choosy plugin's candidates. */
#ifndef TESTS_CORE_CHOOSY_H
#define TESTS_CORE_CHOOSY_H

#include <stdint.h>

enum {
    CHOOSY_RULE,
    CHOOSY_PLAIN,
    CHOOSY_REPEAT,  /* of the rule */
    CHOOSY_EIGHTS,  /* serves only multiples of eight elements */
    CHOOSY_SCRATCH, /* asks for scratch */
    CHOOSY_LAST     /* the one that `faulty` spoils */
};

enum { CHOOSY_SCRATCH_BYTES = 1024 };

static const uint32_t choosy_threads[CHOOSY_LAST + 1] = {32, 64, 32, 96, 128, 160};

#endif
