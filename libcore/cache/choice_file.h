/* One tuned choice on disk. Each has a file to itself, so that tuners need no lock and damage
 * reaches no other choice. */
#ifndef LIBCORE_CHOICE_FILE_H
#define LIBCORE_CHOICE_FILE_H

#include "arena.h"
#include "cache_entry.h"

/* Inside a cache directory, where trimming never looks. */
#define CHOICES_FOLDER "tuned"

typedef struct stored_choice {
    const char *gpu, *call; /* as choice_text() leaves them */
    uint64_t plugin_build, call_class;
    uint32_t sm, candidate;
} stored_choice;

/* A copy of the text that the file's syntax carries as it is. */
const char *choice_text(arena *memory, const char *text);

/* The plugin's build that a file is for, which tells a stale one without opening it. */
uint64_t choice_name_build(const char *name);

/* The strings go in the arena. A failure's message names the file. */
ptxrt_status choice_file_read(const char *path, arena *memory, stored_choice *choice);

/* Writes it whole or not at all. Gives 0 or an errno. */
int choice_file_write(int folder, arena *memory, const stored_choice *choice, mode_t mode);

#endif
