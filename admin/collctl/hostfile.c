#include "admin/collctl/hostfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/terminal.h"
#include "daemon/system/shell.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const char *host_of(const struct layout *layout, uint32_t rank)
{
    return layout->fabric->vertices[layout->hosts[rank]].name;
}

static void write_slurm(FILE *out, const struct layout *layout)
{
    for (uint32_t rank = 0; rank < layout->n_ranks; rank++)
        fprintf(out, "%s\n", host_of(layout, rank));
}

/* Open MPI 4 takes no line without cores, and reads a wildcard as the first socket alone. */
static void write_openmpi(FILE *out, const struct layout *layout)
{
    uint32_t *seated = allocate(layout->fabric->n_hosts, sizeof(*seated));

    for (uint32_t rank = 0; rank < layout->n_ranks; rank++) {
        uint64_t seat = seated[layout->hosts[rank]]++;
        uint32_t first = seat * layout->cores_per_host / layout->ranks_per_host;
        uint32_t end = (seat + 1) * layout->cores_per_host / layout->ranks_per_host;

        fprintf(out, "rank %u=%s slot=%u", rank, host_of(layout, rank), first);
        if (end > first + 1)
            fprintf(out, "-%u", end - 1);
        fputc('\n', out);
    }
    free(seated);
}

static void write_hydra(FILE *out, const struct layout *layout)
{
    for (uint32_t rank = 0, end = 0; rank < layout->n_ranks; rank = end) {
        while (end < layout->n_ranks && layout->hosts[end] == layout->hosts[rank])
            end++;
        fprintf(out, "%s:%u\n", host_of(layout, rank), end - rank);
    }
}

static const struct launcher {
    const char *option;
    void (*write)(FILE *out, const struct layout *layout);
} launchers[] = {{"slurm", write_slurm}, {"openmpi", write_openmpi}, {"hydra", write_hydra}};

/* Launchers give '#', '*', ':' and '=' meanings of their own, and have no quoting. */
static enum status check_names(const struct layout *layout)
{
    for (uint32_t rank = 0; rank < layout->n_ranks; rank++) {
        const char *name = host_of(layout, rank);

        if (*name == '-' || name[strspn(name, NAME_CHARACTERS)])
            return complain(STATUS_PROBLEM,
                            "a launcher would misread the name '%s'; name nodes as their hosts are",
                            name);
    }
    return STATUS_OK;
}

static enum status write_file(const struct launcher *launcher, const char *path,
                              const struct layout *layout)
{
    FILE *out = fopen(path, "we");

    if (out) {
        launcher->write(out, layout);

        bool failed = ferror(out);
        if (fclose(out) == 0 && !failed)
            return STATUS_OK;
    }
    return complain(STATUS_PROBLEM, "cannot write %s: %s; give --%s another path", path,
                    strerror(errno), launcher->option);
}

enum status hostfiles_write(const struct command *command, const struct layout *layout)
{
    for (size_t i = 0; i < ARRAY_LEN(launchers); i++) {
        const char *path = command_option(command, launchers[i].option);

        if (path && (check_names(layout) || write_file(&launchers[i], path, layout)))
            return STATUS_PROBLEM;
    }
    return STATUS_OK;
}

/* Each '@' stands for the path, as one word to a shell. */
static void print_command(const char *form, const char *path, uint32_t ranks, const char *remark)
{
    fputs("  ", stdout);
    for (; *form; form++) {
        if (*form == '@')
            shell_put_word(stdout, printable(path).text);
        else
            putchar(*form);
    }
    printf(" -n %u PROGRAM", ranks);
    paint(FAINT, "%s\n", remark);
}

void hostfiles_explain(const struct command *command, const struct layout *layout)
{
    const char *slurm = command_option(command, "slurm"), *hydra = command_option(command, "hydra");
    const char *openmpi = command_option(command, "openmpi");
    uint32_t n = layout->n_ranks;

    puts(slurm || openmpi || hydra
             ? "Launch with:"
             : "To launch so, add --slurm FILE, --openmpi FILE or --hydra FILE.");
    if (slurm)
        print_command("SLURM_HOSTFILE=@ srun --distribution=arbitrary", slurm, n, "");
    if (openmpi) {
        print_command("mpirun --rankfile @", openmpi, n, "  # Open MPI 4");
        print_command("mpirun --hostfile @ --map-by rankfile:file=@", openmpi, n, "  # Open MPI 5");
    }
    if (hydra)
        print_command("mpiexec -f @", hydra, n, "");
    if (openmpi && !command_option(command, "cores-per-host"))
        puts("The rankfile binds each rank to one core; --cores-per-host N shares out more.");
}
