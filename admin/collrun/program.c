#include "admin/collrun/program.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int runnable(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return -ENOENT;
    return S_ISREG(file.st_mode) && access(path, X_OK) == 0 ? 0 : -EACCES;
}

int program_find(const char *name, char path[PATH_MAX])
{
    int verdict = -ENOENT;

    if (strchr(name, '/')) {
        snprintf(path, PATH_MAX, "%s", name);
        return runnable(path);
    }
    for (const char *rest = getenv("PATH"); rest && *name;) {
        int length = (int)strcspn(rest, ":");

        snprintf(path, PATH_MAX, "%.*s%s/%s", length, rest, length ? "" : ".", name);

        int code = runnable(path);

        if (code == 0)
            return 0;
        if (code == -EACCES)
            verdict = code;
        rest = rest[length] ? rest + length + 1 : nullptr;
    }
    return verdict;
}

static bool is_mpi_library(const char *name)
{
    static const char *const starts[] = {"libmpi.", "libmpi_", "libmpich", "libmpifort",
                                         "libmpicxx"};

    for (size_t i = 0; name && i < sizeof(starts) / sizeof(starts[0]); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool section_needs_mpi(Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    GElf_Dyn entry;

    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC)
        return false;
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry); i++)
        if (entry.d_tag == DT_NEEDED &&
            is_mpi_library(elf_strptr(elf, header.sh_link, entry.d_un.d_val)))
            return true;
    return false;
}

bool program_needs_mpi(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool needs = false;

    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);

    Elf *elf = elf_begin(fd, ELF_C_READ, nullptr);

    for (Elf_Scn *section = nullptr; !needs && (section = elf_nextscn(elf, section));)
        needs = section_needs_mpi(elf, section);
    elf_end(elf);
    close(fd);
    return needs;
}
