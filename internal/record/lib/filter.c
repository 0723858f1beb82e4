// The function filter, for instrumented functions: one that is excluded here costs no record.
// Names are matched again when the journal is read, so a name that is missed is only dearer.
#include "recorder.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "table.h"

bool is_excluded(const char *name) {
    for (const char *rest = settings.excluded; rest && *(rest += strspn(rest, "/"));) {
        char pattern[LONGEST_NAME];
        int length = (int)strcspn(rest, "/");
        snprintf(pattern, sizeof pattern, "%.*s", length, rest);
        if (fnmatch(pattern, name, 0) == 0) return true;
        rest += length;
    }
    return false;
}

// Matches a symbol as its source spells it.
static bool excludes_symbol(const char *symbol) {
    char name[LONGEST_NAME];
    char *(*demangle)(const char *, char *, size_t *, int *) = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    char *demangled = demangle && strncmp(symbol, "_Z", 2) == 0 ? demangle(symbol, NULL, NULL, NULL) : NULL;
    const char *in_module = strstr(symbol, "_MOD_");
    snprintf(name, sizeof name, "%s", demangled ? demangled : in_module ? in_module + strlen("_MOD_") : symbol);
    free(demangled);
    char *end = strrchr(name, '(');
    if (end) *end = 0;
    if (is_excluded(name)) return true;
    // Fortran adds an underscore.
    end = strrchr(name, '_');
    if (!end || end[1] || !dlsym(RTLD_DEFAULT, "_gfortran_set_args")) return false;
    *end = 0;
    return is_excluded(name);
}

static bool excluded_in(const char *image, size_t size, uintptr_t address) {
    const ElfW(Ehdr) *file = (const void *)image;
    if (size < sizeof *file || file->e_shoff + file->e_shnum * sizeof(ElfW(Shdr)) > size) return false;
    const ElfW(Shdr) *sections = (const void *)(image + file->e_shoff);
    for (const ElfW(Shdr) *section = sections; section < sections + file->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM) continue;
        const ElfW(Sym) *symbols = (const void *)(image + section->sh_offset);
        for (const ElfW(Sym) *symbol = symbols; symbol < symbols + section->sh_size / sizeof *symbol; symbol++) {
            if (symbol->st_value == address && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
                return excludes_symbol(image + sections[section->sh_link].sh_offset + symbol->st_name);
            }
        }
    }
    return false;
}

static bool look_up(void *function) {
    Dl_info place;
    struct link_map *module;
    struct stat status;
    if (!dladdr1(function, &place, (void **)&module, RTLD_DL_LINKMAP)) return true;
    int file = open(*module->l_name ? module->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0) return true;
    size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image == MAP_FAILED) return true;
    bool excluded = excluded_in(image, size, (uintptr_t)function - module->l_addr);
    munmap(image, size);
    return !excluded;
}

bool keeps_function(void *function) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct table known;
    struct verdict {
        struct entry entry;
        bool kept;
    } *verdict;
    pthread_mutex_lock(&lock);
    verdict = table_find(&known, (uintptr_t)function);
    if (!verdict && (verdict = malloc(sizeof *verdict))) {
        verdict->kept = look_up(function);
        table_add(&known, &verdict->entry, (uintptr_t)function);
    }
    pthread_mutex_unlock(&lock);
    return !verdict || verdict->kept;
}
