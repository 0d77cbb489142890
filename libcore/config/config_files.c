/* Which files and variables are read, and in what order. */
#include "config.h"

#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define VENDOR_FILE DATADIR "/ptxrt/ptxrt.conf"
#define ADMIN_FILE SYSCONFDIR "/ptxrt/ptxrt.conf"

/* A named pipe or a terminal could keep every program waiting. A shell's <(...) has its writer. */
static bool has_an_end(int descriptor)
{
    struct stat facts, null;
    struct statfs home;

    if (fstat(descriptor, &facts) != 0)
        return false;
    if (S_ISFIFO(facts.st_mode))
        return fstatfs(descriptor, &home) == 0 && home.f_type == PIPEFS_MAGIC;
    if (S_ISCHR(facts.st_mode))
        return stat("/dev/null", &null) == 0 && facts.st_rdev == null.st_rdev;
    return true;
}

static ptxrt_status read_open_file(config *settings, FILE *file, const char *path)
{
    if (!has_an_end(fileno(file)))
        return fail(PTXRT_BAD_CONFIG,
                    "%s: it is a named pipe or a device, not a configuration file; remove it",
                    path);
    fcntl(fileno(file), F_SETFL, 0);
    return config_apply_file(settings, file, path);
}

static ptxrt_status read_file(config *settings, const char *path, bool may_be_missing)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (descriptor < 0 && errno == ENOENT && may_be_missing)
        return PTXRT_OK;
    if (descriptor < 0)
        return fail(PTXRT_BAD_CONFIG, "%s: cannot read the configuration: %s", path,
                    strerror(errno));
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return fail_no_memory();
    }
    ptxrt_status status = read_open_file(settings, file, path);
    fclose(file);
    return status;
}

static bool same_file_name(const listed_file *a, const listed_file *b)
{
    return strcmp(base_name(a->path), base_name(b->path)) == 0;
}

/* Of drop-ins with one name, that of the last main file is read. */
static ptxrt_status read_drop_ins(config *settings, const char *const *main_files, size_t count)
{
    list files = {0};

    for (size_t i = 0; i < count; i++) {
        const char *directory = arena_printf(settings->memory, "%s.d", main_files[i]);
        int problem = list_directory(&files, settings->memory, directory, ".conf");
        if (problem)
            return fail(PTXRT_BAD_CONFIG, "%s: cannot list it: %s", directory, strerror(problem));
    }
    for (size_t i = 0; i < files.count; i++) {
        const listed_file *file = files.at[i];
        if (i + 1 == files.count || !same_file_name(file, files.at[i + 1]))
            TRY(read_file(settings, file->path, false));
    }
    return PTXRT_OK;
}

static ptxrt_status read_files(config *settings, const char *chosen)
{
    static const char *const system_files[] = {VENDOR_FILE, ADMIN_FILE};

    if (chosen) {
        TRY(read_file(settings, chosen, false));
        return read_drop_ins(settings, &chosen, 1);
    }
    bool replaced = access(ADMIN_FILE, F_OK) == 0 || errno != ENOENT;
    TRY(read_file(settings, replaced ? ADMIN_FILE : VENDOR_FILE, true));
    return read_drop_ins(settings, system_files, COUNT_OF(system_files));
}

static ptxrt_status read_variables(config *settings)
{
    arena *memory = settings->memory;
    const char *paths = environment("PTXRT_PLUGIN_PATH"), *cache = environment("PTXRT_CACHE_DIR");

    settings->rank++;
    while (paths && *(paths += strspn(paths, ":"))) {
        int length = (int)strcspn(paths, ":");
        const char *path = absolute_path(memory, arena_printf(memory, "%.*s", length, paths));
        TRY(config_add_search(settings, path, "PTXRT_PLUGIN_PATH"));
        paths += length;
    }
    if (cache)
        return config_move_cache(settings, absolute_path(memory, cache), "PTXRT_CACHE_DIR");
    return PTXRT_OK;
}

ptxrt_status config_load(config *settings, const char *file, const char *builtin_plugins)
{
    const char *caches = environment("XDG_CACHE_HOME");

    TRY(config_add_search(settings, builtin_plugins, "default"));
    TRY(config_set_defaults(settings));
    if (caches && caches[0] == '/')
        TRY(config_move_cache(settings, arena_printf(settings->memory, "%s/ptxrt", caches),
                              "XDG_CACHE_HOME"));
    TRY(read_files(settings, file ? file : environment("PTXRT_CONFIG")));
    return read_variables(settings);
}
