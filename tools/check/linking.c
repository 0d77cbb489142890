/* A plugin that was linked without a library that it uses still loads here, if this program has
 * that library, as it has libm. It then breaks in an application that has not. */
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Names with two underscores are the compiler's, and a sanitizer's are meant to be the program's.
 */
static bool is_needed(const ElfW(Sym) * symbol, const char *name)
{
    return symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL &&
           strncmp(name, "__", 2) != 0;
}

/* With a handle, dlsym() searches only the plugin and the libraries that it names. */
static const char *find_unlinked(void *library, const char *file, size_t bytes)
{
    const ElfW(Ehdr) *header = (const void *)file;

    if (header->e_shoff + header->e_shnum * sizeof(ElfW(Shdr)) > bytes)
        return NULL;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        const ElfW(Sym) *symbols = (const void *)(file + table->sh_offset);
        size_t count = table->sh_type == SHT_DYNSYM ? table->sh_size / sizeof *symbols : 0;
        for (size_t i = 0; i < count; i++) {
            const char *name = file + sections[table->sh_link].sh_offset + symbols[i].st_name;
            if (is_needed(&symbols[i], name) && !dlsym(library, name))
                return name;
        }
    }
    return NULL;
}

void check_linking(checker *self)
{
    struct stat facts = {0};
    int descriptor = open(self->path, O_RDONLY | O_CLOEXEC);

    fstat(descriptor, &facts);
    char *file = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file == MAP_FAILED)
        return;
    check_doing(self, "the plugin's libraries");
    const char *name = find_unlinked(dlopen(self->path, RTLD_NOW), file, (size_t)facts.st_size);
    if (name)
        check_finding(self,
                      "Link it with each library that it uses, such as -lm. -Wl,--no-undefined "
                      "makes the linker name them all.",
                      "it uses %s without linking its library, so it loads only in a program that "
                      "has that already",
                      name);
    munmap(file, (size_t)facts.st_size);
}
