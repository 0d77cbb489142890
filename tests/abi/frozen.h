/* The frozen plugin's one kernel, echo, writes to y what the host told it. */
#ifndef TESTS_ABI_FROZEN_H
#define TESTS_ABI_FROZEN_H

enum {
    ECHO_DTYPE,
    ECHO_RANK,
    ECHO_COUNT,
    ECHO_LAST_SIZE,
    ECHO_LAST_STRIDE,
    ECHO_IS_CONTIGUOUS,
    ECHO_SPARE_STATE,
    ECHO_INTEGER,
    ECHO_LIST_COUNT,
    ECHO_LAST_ITEM,
    ECHO_REAL,
    ECHO_TRUTH,
    ECHO_CHOICE,
    ECHO_OMITTED_IS_PRESENT,
    ECHO_SM,
    ECHO_PTX_VERSION,
    ECHO_HAS_CLUSTERS,
    ECHO_THREADS_PER_BLOCK,
    ECHO_FACTS
};

enum { ECHO_LEAST_BYTES = 12345 };

#endif
