#include "disk_cache.h"

#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Other processes write too, so the directory is measured again after this share of the cap. */
enum { TRIMS_PER_CAP = 16 };

void disk_cache_init(disk_cache *cache, const config *settings, const ptxrt_open_options *options)
{
    cache->settings = settings;
    cache->enabled = settings->cache_enabled && !(options->flags & PTXRT_OPEN_NO_DISK_CACHE);
    cache->assemble = options->assemble;
    cache->assemble_user = options->assemble_user;
    if (options->publish_directory)
        cache->publish_directory = absolute_path(settings->memory, options->publish_directory);
}

const char *cache_directory_path(const config *settings, ptxrt_cache_state place)
{
    return place == PTXRT_CACHE_SHARED ? settings->shared_directory : settings->cache_directory;
}

/* A cubin is code, so whoever can write an entry can run it as this user. */
static ptxrt_status check_trust(int directory, const char *path, ptxrt_cache_state place)
{
    bool own = place == PTXRT_CACHE_USER;
    struct stat facts;

    if (fstat(directory, &facts) != 0)
        return fail(PTXRT_IO_ERROR, "cannot read the cache directory %s: %s", path,
                    strerror(errno));
    if (own && facts.st_uid != geteuid())
        return fail(PTXRT_IO_ERROR,
                    "the cache directory %s belongs to another user, so it is not used; choose "
                    "another with PTXRT_CACHE_DIR",
                    path);
    if (facts.st_mode & (own ? S_IWGRP | S_IWOTH : S_IWOTH))
        return fail(PTXRT_IO_ERROR,
                    "other users may write to the cache directory %s, so it is not used; run: "
                    "chmod %s %s",
                    path, own ? "700" : "o-w", path);
    return PTXRT_OK;
}

ptxrt_status cache_directory_open(const config *settings, ptxrt_cache_state place, int *directory)
{
    const char *path = cache_directory_path(settings, place);

    *directory = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (*directory < 0 && (!path || errno == ENOENT))
        return PTXRT_OK;
    if (*directory < 0)
        return fail(PTXRT_IO_ERROR, "cannot open the cache directory %s: %s", path,
                    strerror(errno));
    ptxrt_status status = check_trust(*directory, path, place);
    if (status != PTXRT_OK) {
        close(*directory);
        *directory = -1;
    }
    return status;
}

static void warn_once(disk_cache *cache, ptxrt_cache_state place)
{
    if (!atomic_exchange(&cache->warned[place], true))
        log_line(cache->settings->log, PTXRT_LOG_WARNING, "%s", ptxrt_last_error());
}

int disk_cache_open(disk_cache *cache, ptxrt_cache_state place)
{
    int directory;

    if (cache_directory_open(cache->settings, place, &directory) != PTXRT_OK)
        warn_once(cache, place);
    return directory;
}

ptxrt_status disk_cache_read(disk_cache *cache, ptxrt_cache_state place, const cache_key *key,
                             cache_entry *entry)
{
    char name[CACHE_NAME_BYTES];
    int directory = cache->enabled && key->usable ? disk_cache_open(cache, place) : -1;

    entry->image = NULL;
    if (directory < 0)
        return PTXRT_OK;
    cache_entry_name(key, name);
    int problem = cache_entry_read(directory, name, entry);
    if (!problem && place == PTXRT_CACHE_USER)
        utimensat(directory, name, NULL, 0); /* trimming goes by this time */
    close(directory);
    if (problem && problem != ENOENT)
        log_line(cache->settings->log, PTXRT_LOG_DEBUG, "passing over %s/%s: %s",
                 cache_directory_path(cache->settings, place), name,
                 problem == EBADMSG ? "it is damaged" : strerror(problem));
    return problem == ENOMEM ? fail_no_memory() : PTXRT_OK;
}

/* As mkdir -p, but the first `existing` bytes of the path are never made. Gives 0 or an errno. */
static int make_directory(const char *path, size_t existing, mode_t mode, mode_t parents_mode)
{
    char partial[PATH_MAX];
    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    if (length >= sizeof partial)
        return ENAMETOOLONG;
    for (size_t end = existing + 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        mode_t wanted = end == length ? mode : parents_mode;
        memcpy(partial, path, end);
        partial[end] = '\0';
        if (mkdir(partial, wanted) == 0)
            chmod(partial, wanted); /* whatever the umask */
        else if (end == length && errno != EEXIST)
            return errno;
    }
    return 0;
}

static int make_user_directory(const config *settings)
{
    const char *home = settings->cache_in_home ? environment("HOME") : NULL;
    struct stat facts;

    if (!home)
        return make_directory(settings->cache_directory, 0, 0700, 0755);
    /* Under sudo, a ~/.cache of root's would lock the user out of it. */
    if (geteuid() == 0 && stat(home, &facts) == 0 && facts.st_uid != 0)
        return EPERM;
    return make_directory(settings->cache_directory, strlen(home), 0700, 0700);
}

static ptxrt_status make_trusted_user_directory(const disk_cache *cache)
{
    const config *settings = cache->settings;
    int directory;

    if (!cache->enabled || !settings->cache_directory)
        return fail(PTXRT_IO_ERROR, "the user's cache is turned off, so name a directory");
    int problem = make_user_directory(settings);
    if (problem)
        return fail(PTXRT_IO_ERROR, "cannot make the cache directory %s: %s",
                    settings->cache_directory, strerror(problem));
    TRY(cache_directory_open(settings, PTXRT_CACHE_USER, &directory));
    if (directory >= 0)
        close(directory);
    return PTXRT_OK;
}

ptxrt_status disk_cache_make_folder(disk_cache *cache, const char *directory, const char *name,
                                    int *folder)
{
    const char *parent = directory ? directory : cache->settings->cache_directory;
    char path[PATH_MAX + NAME_MAX];

    if (!directory)
        TRY(make_trusted_user_directory(cache));
    else if (!*directory)
        return fail(PTXRT_INVALID, "the directory's name is empty");
    snprintf(path, sizeof path, "%s/%s", parent, name);
    int problem = make_directory(path, 0, directory ? 0755 : 0700, 0755);
    if (!problem && (*folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0)
        return PTXRT_OK;
    return fail(PTXRT_IO_ERROR, "cannot write to %s: %s", path,
                strerror(problem ? problem : errno));
}

static void trim_if_due(disk_cache *cache, int directory, int64_t written)
{
    int64_t cap = (int64_t)cache->settings->cache_max_bytes;

    if (atomic_fetch_sub(&cache->bytes_until_trim, written) >= written)
        return;
    int64_t room = cap - (int64_t)cache_directory_trim(directory, (uint64_t)cap);
    atomic_store(&cache->bytes_until_trim, room < cap / TRIMS_PER_CAP ? room : cap / TRIMS_PER_CAP);
}

void disk_cache_store(disk_cache *cache, const cache_entry *entry)
{
    const config *settings = cache->settings;
    uint64_t bytes = cache_entry_file_bytes(entry);

    if (!cache->enabled || !entry->key.usable || !settings->cache_directory ||
        bytes > settings->cache_max_bytes)
        return;
    int problem = make_user_directory(settings);
    int directory = problem ? -1 : disk_cache_open(cache, PTXRT_CACHE_USER);
    if (directory >= 0) {
        problem = cache_entry_write(directory, entry, 0600);
        trim_if_due(cache, directory, (int64_t)bytes);
        close(directory);
    }
    if (problem) {
        error_set("cannot write to the cache directory %s: %s; each process will compile afresh",
                  settings->cache_directory, strerror(problem));
        warn_once(cache, PTXRT_CACHE_USER);
    }
}

ptxrt_status disk_cache_publish(const disk_cache *cache, const cache_entry *entry)
{
    const char *path = cache->publish_directory;

    if (!path)
        return PTXRT_OK;
    if (!entry->key.usable)
        return fail(PTXRT_IO_ERROR,
                    "cannot write to %s: the driver's file has gone since it was "
                    "loaded, so its build is unknown",
                    path);
    int problem = make_directory(path, 0, 0755, 0755);
    if (!problem) {
        int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        problem = directory < 0 ? errno : cache_entry_write(directory, entry, 0644);
        if (directory >= 0)
            close(directory);
    }
    if (problem)
        return fail(PTXRT_IO_ERROR, "cannot write to %s: %s", path, strerror(problem));
    return PTXRT_OK;
}
