/* Replaces malloc, for a program of one thread. */
#ifndef TESTS_CORE_HEAP_FAULTS_H
#define TESTS_CORE_HEAP_FAULTS_H

#include <stdbool.h>

typedef struct heap_watch {
    long countdown;     /* the allocation that takes this to 0 fails, whoever makes it */
    long library_calls; /* allocations that libptxrt has asked for */
    long library_live;  /* and those that it has not freed */
} heap_watch;

extern volatile heap_watch heap;

/* Call it before libptxrt allocates anything. */
void heap_watch_library(void);

#endif
