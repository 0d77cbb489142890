/* The kinds of value that a key can take. A failure's message is the cause, without the place. */
#ifndef LIBCORE_VALUES_H
#define LIBCORE_VALUES_H

#include "config.h"

bool value_is_switch(const char *text, bool *on);
ptxrt_status value_parse_size(const char *text, uint64_t *bytes);

/* Expands ~/, %u and %%, and resolves the result against the file's directory. */
ptxrt_status value_parse_path(config *settings, const char *text, const char **path);

/* Refuses what could only fail to match, without a word, the hosts that it means. */
ptxrt_status value_check_hosts(const char *globs);

/* Whether any of these globs, set apart by commas or blanks, matches the short or full name. */
bool value_matches_host(const char *globs, const char *host);

#endif
