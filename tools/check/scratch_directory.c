#include "scratch_directory.h"

#include "failure.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN_DIRECTORIES = 8 };

char *scratch_directory_create(void)
{
    const char *named = getenv("TMPDIR"), *parent = named && *named ? named : P_tmpdir;
    char *path = text_of("%s/ptxrt-XXXXXX", parent);

    if (mkdtemp(path))
        return path;
    failure_record(EXIT_FAILURE, "cannot make a directory in %s: %s; TMPDIR names another place",
                   parent, strerror(errno));
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

void scratch_directory_remove(char *path)
{
    nftw(path, remove_entry, MOST_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    free(path);
}
