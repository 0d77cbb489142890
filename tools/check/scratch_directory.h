/* A private directory under TMPDIR. */
#ifndef TOOLS_CHECK_SCRATCH_DIRECTORY_H
#define TOOLS_CHECK_SCRATCH_DIRECTORY_H

/* Its path, or NULL on failure. */
char *scratch_directory_create(void);

/* Removes it with all that it holds, and frees the path. */
void scratch_directory_remove(char *path);

#endif
