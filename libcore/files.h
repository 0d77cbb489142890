/* Paths and directory listings. */
#ifndef LIBCORE_FILES_H
#define LIBCORE_FILES_H

#include "arena.h"

#include <limits.h>

/* The variable's value; NULL if it is unset or empty, or the program is set-user-ID. */
const char *environment(const char *name);

const char *base_name(const char *path);
const char *directory_of(arena *memory, const char *path);

/* So that a path survives the application's chdir(). */
const char *absolute_path(arena *memory, const char *path);

/* The real path of the shared object that holds this address, if that is still there. */
bool object_path(const void *address, char real[PATH_MAX]);

/* Appends the paths of the directory's visible files that end in `suffix`, and sorts the whole list
 * by file name, then by the order of adding. A missing directory is empty. Gives 0 or an errno. */
int list_directory(list *files, arena *memory, const char *directory, const char *suffix);

typedef struct listed_file {
    const char *path;
    size_t order;
} listed_file;

#endif
