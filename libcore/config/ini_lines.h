/* Splits one INI file into assignments. */
#ifndef LIBCORE_INI_LINES_H
#define LIBCORE_INI_LINES_H

#include "arena.h"

#include <stdio.h>

enum { INI_LONGEST_LINE = 8192, INI_MOST_ASSIGNMENTS = 10000 };

/* Appends a ptxrt_setting for each assignment, spelt as in the file. */
ptxrt_status ini_lines_read(FILE *file, const char *path, arena *memory, list *assignments);

#endif
