#include "files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *environment(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *directory_of(arena *memory, const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash)
        return ".";
    return slash == path ? "/" : arena_printf(memory, "%.*s", (int)(slash - path), path);
}

const char *absolute_path(arena *memory, const char *path)
{
    char here[PATH_MAX];

    if (path[0] == '/' || !getcwd(here, sizeof here))
        return arena_printf(memory, "%s", path);
    if (strcmp(path, ".") == 0)
        return arena_printf(memory, "%s", here);
    return arena_printf(memory, "%s/%s", here, strncmp(path, "./", 2) == 0 ? path + 2 : path);
}

bool object_path(const void *address, char real[PATH_MAX])
{
    char path[PATH_MAX + NAME_MAX + 2];
    struct link_map *map;
    Dl_info object;

    if (!dladdr1(address, &object, (void **)&map, RTLD_DL_LINKMAP))
        return false;
    /* A relative name goes stale on chdir(), but the loader noted the directory. */
    if (map->l_name[0] && map->l_name[0] != '/' && dlinfo(map, RTLD_DI_ORIGIN, path) == 0) {
        size_t length = strlen(path);
        snprintf(path + length, sizeof path - length, "/%s", base_name(map->l_name));
        return realpath(path, real);
    }
    return realpath(object.dli_fname, real);
}

static bool is_wanted(const char *name, const char *suffix)
{
    size_t length = strlen(name), suffix_length = strlen(suffix);

    return name[0] != '.' && length > suffix_length &&
           strcmp(name + length - suffix_length, suffix) == 0;
}

static int compare_files(const void *left, const void *right)
{
    const listed_file *a = *(void *const *)left, *b = *(void *const *)right;
    int by_name = strcmp(base_name(a->path), base_name(b->path));

    return by_name ? by_name : (a->order > b->order) - (a->order < b->order);
}

int list_directory(list *files, arena *memory, const char *directory, const char *suffix)
{
    DIR *stream = opendir(directory);

    if (!stream) {
        memory->exhausted |= errno == ENOMEM;
        return errno == ENOENT ? 0 : errno;
    }
    for (struct dirent *entry; (entry = readdir(stream));) {
        listed_file *file =
            is_wanted(entry->d_name, suffix) ? list_add(files, memory, sizeof *file) : NULL;
        if (file) {
            file->path = arena_printf(memory, "%s/%s", directory, entry->d_name);
            file->order = files->count;
        }
    }
    closedir(stream);
    if (files->count)
        qsort(files->at, files->count, sizeof *files->at, compare_files);
    return memory->exhausted ? ENOMEM : 0;
}
