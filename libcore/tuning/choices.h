/* The tuned choices that apply to one device. They are read when it opens and never change, so a
 * call takes no lock and its bits repeat. */
#ifndef LIBCORE_CHOICES_H
#define LIBCORE_CHOICES_H

#include "cache/disk_cache.h"
#include "registry/registry.h"

typedef struct tuned_choice {
    uint64_t call_class;
    const plugin *source;
    uint32_t candidate; /* for this model of GPU */
    uint64_t stored;    /* a bit for each that any file chooses for any GPU of this target */
    struct tuned_choice *next;
} tuned_choice;

/* All zero is none. */
typedef struct choices {
    tuned_choice **buckets; /* NULL if there are no choices */
    size_t mask;
    arena memory;
} choices;

/* Only a lack of memory fails it. Free the choices either way. */
ptxrt_status choices_load(choices *tuned, disk_cache *disk, const registry *plugins,
                          const ptxrt_device_info *device);
void choices_free(choices *tuned);

/* There must be buckets. */
static inline tuned_choice *choices_find(const choices *tuned, const plugin *source,
                                         uint64_t call_class)
{
    tuned_choice *found = tuned->buckets[call_class & tuned->mask];

    while (found && (found->call_class != call_class || found->source != source))
        found = found->next;
    return found;
}

/* As ptxrt_tuning_list(). */
ptxrt_status choices_list(const config *settings, const registry *plugins,
                          ptxrt_cache_visit_fn *visit, void *user);

/* As ptxrt_tuning_keep(). `call` is the one that was tuned, for people to read. */
ptxrt_status choices_keep(const tuned_choice *choice, const char *call, disk_cache *disk,
                          const ptxrt_device_info *device, const char *directory);

#endif
