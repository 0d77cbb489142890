/* What the configuration files and the environment say. */
#ifndef LIBCORE_CONFIG_H
#define LIBCORE_CONFIG_H

#include "arena.h"

#include <stdio.h>

typedef enum rule_verdict { RULE_OFF, RULE_ON, RULE_REQUIRED } rule_verdict;

/* A line of [plugins] or [kernels]. */
typedef struct rule {
    const char *pattern;
    const char *origin;
    rule_verdict verdict;
} rule;

typedef struct search_directory {
    const char *path;
    const char *origin;
    size_t rank; /* higher ranks are searched first; one rank is in the order written */
} search_directory;

typedef struct config {
    arena *memory;
    const logger *log;
    const char *file_directory; /* of the file being read */
    size_t rank;                /* of that file */

    list effective; /* ptxrt_setting, without those that a later one replaced */
    list search;    /* search_directory */
    list plugin_rules, kernel_rules;
    const char *default_device;
    uint32_t max_sm; /* 0 for no cap */
    bool cache_enabled;
    bool cache_in_home;
    const char *cache_directory, *shared_directory; /* either may be NULL */
    uint64_t cache_max_bytes;
} config;

/* Applies the defaults, the files and the environment. Set `memory` and `log` first. */
ptxrt_status config_load(config *settings, const char *file, const char *builtin_plugins);

ptxrt_status config_set_defaults(config *settings);

/* Applies one file, unless its [match] section names other hosts. */
ptxrt_status config_apply_file(config *settings, FILE *file, const char *path);

/* Each takes a path as it is, and gives it the file's current rank or makes it the cache. */
ptxrt_status config_add_search(config *settings, const char *path, const char *origin);
ptxrt_status config_move_cache(config *settings, const char *path, const char *origin);

/* The last rule that matches either spelling of a name, or NULL. */
const rule *config_last_match(const list *rules, const char *name, const char *other_name);
bool rule_matches(const rule *line, const char *name, const char *other_name);

#endif
