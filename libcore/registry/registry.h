/* The plugins that were found, and the providers of each kernel name. Fixed once loaded. */
#ifndef LIBCORE_REGISTRY_H
#define LIBCORE_REGISTRY_H

#include "config/config.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>

typedef struct plugin {
    ptxrt_plugin_info info;
    void *handle;
    ptxrt_plugin functions;
    ptxrt_kernel_spec *kernels; /* checked, and in this host's struct sizes */
    uint32_t kernel_count;
    UT_hash_handle hh;
} plugin;

enum { FIRST_ATTRIBUTE = PTXRT_MAX_OPERANDS, INITIALS = 32 };

/* One kernel of one plugin, with what binding a call needs worked out beforehand. */
typedef struct provider {
    ptxrt_kernel_info info;
    const plugin *source;
    const char *full_name; /* "plugin/kernel" */
    uint32_t index;        /* among the plugin's kernels */
    /* A bit for each. */
    uint32_t inputs, outputs, of_kernel_dtype, required_operands, required_attributes;
    ptxrt_attribute *defaults;
    /* Arguments are numbered as operands, and then from FIRST_ATTRIBUTE as attributes. */
    const char *names[FIRST_ATTRIBUTE + PTXRT_MAX_ATTRIBUTES];
    uint64_t by_initial[INITIALS]; /* a bit for each whose name may open with that letter */
} provider;

static inline size_t initial_of(const char *name)
{
    return (unsigned char)name[0] % INITIALS;
}

/* A name that a call may use, and one of the providers that it reaches. */
typedef struct route {
    const provider *to;
    struct route *next; /* asked if this one cannot serve */
    struct route *last; /* of the chain, in its first only */
    UT_hash_handle hh;
} route;

typedef struct registry {
    list files;      /* plugin, in order of precedence */
    list providers;  /* likewise, those that are off included */
    plugin *by_name; /* the first file of each name */
    route *routes;
} registry;

ptxrt_status registry_load(registry *plugins, const config *settings,
                           const ptxrt_open_options *options);
void registry_free(registry *plugins);

/* The first provider of the name; or a failure that says why there is none. */
ptxrt_status registry_find(const registry *plugins, const char *name, const route **first);

/* Adds a loaded plugin's kernels, as `rules` allows. */
ptxrt_status registry_add_kernels(registry *plugins, arena *memory, const plugin *source,
                                  const list *rules);

/* Checks and opens info.path. A failure's message names the file and the remedy. */
ptxrt_status plugin_file_open(plugin *file, arena *memory);

/* Checks a description, and copies it into the plugin. */
ptxrt_status schema_copy(plugin *file, arena *memory, const ptxrt_description *description);

#endif
