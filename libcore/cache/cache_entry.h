/* One file of the disk cache: its name and its format. */
#ifndef LIBCORE_CACHE_ENTRY_H
#define LIBCORE_CACHE_ENTRY_H

#include "error.h"

#include <sys/types.h>
#include <sys/uio.h>

#define CHOICE_SUFFIX ".ptxrt-tuned"

enum { CACHE_LABEL_BYTES = 256, CACHE_NAME_BYTES = 64 };

typedef struct cache_key {
    unsigned char hash[16];
    uint32_t sm;
    bool usable; /* false when the driver's build is unknown */
} cache_key;

typedef struct cache_entry {
    cache_key key;
    char label[CACHE_LABEL_BYTES];
    void *image;
    size_t image_bytes;
} cache_entry;

typedef enum cache_file_kind {
    NOT_OURS,
    FINISHED_ENTRY,
    TUNED_CHOICE,
    UNFINISHED_ENTRY
} cache_file_kind;

cache_key cache_key_of(const char *ptx, uint32_t sm, const char *driver_build);
/* Of a cubin that ptxas made, which no one driver owns. */
cache_key cache_key_portable(const char *ptx, uint32_t sm);
void cache_entry_name(const cache_key *key, char name[CACHE_NAME_BYTES]);
cache_file_kind cache_file_kind_of(const char *name);

/* Gives 0, EBADMSG for a damaged entry, or another errno. Only a success needs freeing. */
int cache_entry_read(int directory, const char *name, cache_entry *entry);
void cache_entry_free(cache_entry *entry);

/* Each writes its file whole or not at all, and gives 0 or an errno. A `durable` one is on the disk
 * before it replaces the last. */
int cache_file_write(int directory, const char *name, const struct iovec *parts, size_t count,
                     mode_t mode, bool durable);
int cache_entry_write(int directory, const cache_entry *entry, mode_t mode);
uint64_t cache_entry_file_bytes(const cache_entry *entry);

#endif
