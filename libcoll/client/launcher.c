/* Only the environment and /proc are read. Talking PMI would also name the job, but Hydra then
 * takes the process for an MPI program, and kills the job if it exits without MPI_Finalize. */
#include "libcoll/client/launcher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcoll/client/ancestor.h"
#include "libcoll/core/call.h"
#include "libcoll/core/protocol.h"
#include "libcoll/core/seconds.h"

#define BY_HAND "set COLL_RANK, COLL_SIZE and COLL_JOB in each rank"
#define HYDRA_PROXY "hydra_pmi_proxy"
#define SLURM_STEP_DAEMON "slurmstepd"
/* Step ids from here up stand for a batch script, an salloc shell and the like. */
#define SLURM_FIRST_SPECIAL_STEP UINT64_C(0xfffffff0)

struct launcher {
    const char *name;
    const char *rank, *size;
    const char *job[4];     /* variables that tell jobs apart; the first is always set */
    const char *parents[6]; /* how the names of the programs that fork its ranks begin */
    bool (*present)(void);
    /* Sets the label, and adds to the job's id what the variables lack. NULL if they are enough. */
    int (*identify)(struct launch *launch, struct error *err);
};

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only hydra has no job[0] */
    const char *value = getenv(name);

    return value && *value ? value : nullptr;
}

/* Reads decimal digits, and returns what follows them; NULL if there are none. */
static const char *parse_number(const char *text, uint64_t *number)
{
    char *end;

    if (*text < '0' || *text > '9')
        return nullptr;
    *number = strtoull(text, &end, 10);
    return end;
}

/* ---- The job's id ---- */

static void mix_word(coll_id *job, uint64_t word)
{
    uint64_t half[2];

    memcpy(half, job, sizeof(half));
    half[0] = hash_mix(half[0], word);
    half[1] = hash_mix(half[1], half[0]);
    memcpy(job, half, sizeof(half));
}

static void mix_text(coll_id *job, const char *text)
{
    for (; text && *text; text++)
        mix_word(job, (unsigned char)*text);
    mix_word(job, 0);
}

/* While a job listens on an address, no other can. A loopback address, though, is only unique
 * within one network namespace of one machine, which all ranks of such a job then share. */
static void mix_address(coll_id *job, const char *address)
{
    static const char *const loopback[] = {"localhost", "127.", "::1", "[::1]", "0.0.0.0"};
    char boot[64] = "";
    struct stat network;
    bool local = false;

    mix_text(job, address);
    for (size_t i = 0; i < ARRAY_LEN(loopback); i++)
        local |= strncmp(address, loopback[i], strlen(loopback[i])) == 0;
    if (!local)
        return;

    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (file) {
        mix_text(job, fgets(boot, sizeof(boot), file));
        fclose(file);
    }
    if (stat("/proc/self/ns/net", &network) == 0)
        mix_word(job, network.st_ino);
}

/* ---- The launchers ---- */

static bool explicit_present(void)
{
    return variable("COLL_RANK") || variable("COLL_SIZE") || variable("COLL_JOB");
}

static bool torch_present(void)
{
    return variable("RANK") && variable("WORLD_SIZE");
}

static int torch_identify(struct launch *launch, struct error *err)
{
    const char *address = variable("MASTER_ADDR"), *port = variable("MASTER_PORT");

    if (!port)
        return fail(err, COLL_EINVAL, "MASTER_ADDR is set but MASTER_PORT is not; set it, or %s",
                    BY_HAND);
    mix_address(&launch->job, address);
    snprintf(launch->label, sizeof(launch->label), "torchrun %s:%s", address, port);
    return COLL_OK;
}

static bool openmpi_present(void)
{
    return variable("OMPI_COMM_WORLD_RANK");
}

/* Slurm's PMI-2 plugin sets PMI_RANK too. */
static bool hydra_present(void)
{
    return variable("MPI_LOCALNRANKS");
}

/* Every node's proxy is told on its command line where mpirun listens. */
static int hydra_identify(struct launch *launch, struct error *err)
{
    struct strings command;

    for (struct ancestor at = {}; ancestor_next(&at);) {
        if (!ancestor_is(&at, HYDRA_PROXY) || !ancestor_read(&at, "cmdline", &command))
            continue;

        const char *address = strings_option(&command, "--control-port");
        bool found = address;

        if (found) {
            mix_address(&launch->job, address);
            mix_text(&launch->job, strings_option(&command, "--pgid"));
            snprintf(launch->label, sizeof(launch->label), "hydra %s", address);
        }
        free(command.text);
        if (found)
            return COLL_OK;
        break;
    }
    return fail(err, COLL_EINVAL,
                "cannot tell this Hydra job from others, since no " HYDRA_PROXY " with a "
                "--control-port shows among this process's ancestors; run it in the proxy's "
                "pid namespace, or " BY_HAND);
}

/* A batch script and an salloc shell have SLURM_PROCID and SLURM_NTASKS too, but run once. */
static bool slurm_present(void)
{
    const char *step = variable("SLURM_STEP_ID");
    uint64_t id;

    return step && parse_number(step, &id) && id < SLURM_FIRST_SPECIAL_STEP;
}

static int slurm_identify(struct launch *launch, [[maybe_unused]] struct error *err)
{
    snprintf(launch->label, sizeof(launch->label), "slurm %s.%s", variable("SLURM_JOB_ID"),
             variable("SLURM_STEP_ID"));
    return COLL_OK;
}

static const struct launcher explicit = {
    .name = "job", .rank = "COLL_RANK", .size = "COLL_SIZE", .job = {"COLL_JOB"}};

/* In the order in which they usually nest, innermost first. */
static const struct launcher launchers[] = {
    /* TORCHELASTIC_RESTART_COUNT is left out, since each node keeps a count of its own. */
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     {"MASTER_ADDR", "TORCHELASTIC_RUN_ID", "MASTER_PORT"},
     {"torchrun", "pt_elastic"},
     torch_present,
     torch_identify},
    /* Version 4's namespace has only 16 bits that vary; its key for transports is random. */
    {"openmpi",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
     {"orte", "prte", "mpirun", "mpiexec"},
     openmpi_present,
     nullptr},
    {"hydra", "PMI_RANK", "PMI_SIZE", {nullptr}, {HYDRA_PROXY}, hydra_present, hydra_identify},
    {"slurm",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"},
     {SLURM_STEP_DAEMON},
     slurm_present,
     slurm_identify},
};

/* ---- Which of them started this process ---- */

static bool forks_ranks(const struct launcher *launcher, const struct ancestor *at)
{
    for (const char *const *name = launcher->parents; *name; name++)
        if (ancestor_is(at, *name))
            return true;
    return false;
}

/* A batch script inherits the variables of whatever rank submitted it. */
static bool runs_batch_script(const struct ancestor *at)
{
    struct strings title;

    if (!ancestor_is(at, SLURM_STEP_DAEMON) || !ancestor_read(at, "cmdline", &title))
        return false;

    bool batch = strstr(title.text, ".batch");

    free(title.text);
    return batch;
}

static bool same_value(const struct strings *environment, const char *name)
{
    const char *theirs = strings_variable(environment, name), *ours = getenv(name);

    return theirs && ours ? strcmp(theirs, ours) == 0 : theirs == ours;
}

static bool inherited(const struct launcher *launcher, const struct strings *environment)
{
    bool same = same_value(environment, launcher->rank) && same_value(environment, launcher->size);

    for (size_t i = 0; i < ARRAY_LEN(launcher->job) && launcher->job[i]; i++)
        same &= same_value(environment, launcher->job[i]);
    return same;
}

/* The launcher that this ancestor is, by its name or because the variables are newer than it. */
static const struct launcher *launcher_at(const struct ancestor *at)
{
    const struct launcher *found = nullptr;
    struct strings environment;

    for (size_t i = 0; i < ARRAY_LEN(launchers); i++)
        if (launchers[i].present() && forks_ranks(&launchers[i], at))
            return &launchers[i];
    if (!ancestor_read(at, "environ", &environment))
        return nullptr;
    for (size_t i = 0; i < ARRAY_LEN(launchers) && !found; i++)
        if (launchers[i].present() && !inherited(&launchers[i], &environment))
            found = &launchers[i];
    free(environment.text);
    return found;
}

/* NULL if this process runs alone. */
static const struct launcher *innermost(void)
{
    const struct launcher *usual = nullptr;

    if (explicit_present())
        return &explicit;
    for (size_t i = 0; i < ARRAY_LEN(launchers) && !usual; i++)
        if (launchers[i].present())
            usual = &launchers[i];
    for (struct ancestor at = {}; usual && ancestor_next(&at);) {
        if (runs_batch_script(&at))
            return nullptr;

        const struct launcher *found = launcher_at(&at);

        if (found)
            return found;
    }
    return usual;
}

/* ---- Rank and size ---- */

static int refuse_unset(const struct launcher *launcher, const char *name, struct error *err)
{
    if (launcher == &explicit)
        return fail(err, COLL_EINVAL,
                    "%s is not set; set all of COLL_RANK, COLL_SIZE and COLL_JOB, or none", name);
    return fail(err, COLL_EINVAL,
                "the environment is that of %s, but %s is not set; unset the launcher's other "
                "variables to run alone, or " BY_HAND,
                launcher->name, name);
}

static int read_number(const struct launcher *launcher, const char *name, uint32_t low,
                       uint32_t high, uint32_t *value, struct error *err)
{
    const char *text = variable(name);
    uint64_t number;

    if (!text)
        return refuse_unset(launcher, name, err);

    const char *end = parse_number(text, &number);

    if (!end || *end || number < low || number > high)
        return fail(err, COLL_EINVAL, "%s is \"%.64s\"; it must be a whole number from %u to %u",
                    name, text, low, high);
    *value = (uint32_t)number;
    return COLL_OK;
}

static int read_place(const struct launcher *launcher, struct launch *launch, struct error *err)
{
    *launch = (struct launch){.size = 1};
    if (!launcher)
        return COLL_OK;

    int code = read_number(launcher, launcher->size, 1, RANKS_MAX, &launch->size, err);

    return code ? code
                : read_number(launcher, launcher->rank, 0, launch->size - 1, &launch->rank, err);
}

/* ---- The interface ---- */

static int identify(const struct launcher *launcher, struct launch *launch, struct error *err)
{
    const char *first = launcher->job[0];

    if (first && !variable(first))
        return refuse_unset(launcher, first, err);
    mix_text(&launch->job, launcher->name);
    for (size_t i = 0; i < ARRAY_LEN(launcher->job) && launcher->job[i]; i++)
        mix_text(&launch->job, variable(launcher->job[i]));
    if (launcher->identify)
        return launcher->identify(launch, err);
    if (launcher == &explicit)
        snprintf(launch->label, sizeof(launch->label), "%s", variable(first));
    else
        snprintf(launch->label, sizeof(launch->label), "%s %s", launcher->name, variable(first));
    return COLL_OK;
}

static int detect(struct launch *launch, struct error *err)
{
    const struct launcher *launcher = innermost();
    int code = read_place(launcher, launch, err);

    if (code)
        return code;
    /* Each rank of an unknown launcher would otherwise compute alone, and get wrong answers. */
    if (!launcher && variable("PMI_SIZE") && !hydra_present() && !variable("SLURM_JOB_ID"))
        return fail(err, COLL_EINVAL,
                    "PMI_SIZE is set, but not by a launcher that libcoll knows; " BY_HAND);
    if (launch->size > 1 || launcher == &explicit)
        return identify(launcher, launch, err);

    /* Not the launcher's id: a shell under "srun --pty" may run many programs at once. */
    snprintf(launch->label, sizeof(launch->label), "%.40s, pid %d", program_invocation_short_name,
             (int)getpid());
    if (getrandom(&launch->job, sizeof(launch->job), 0) < 0)
        return fail(err, COLL_EINVAL, "cannot make a job id: %s", strerror(errno));
    return COLL_OK;
}

/* Users know a job by what squeue shows, also when mpirun or torchrun starts its ranks. */
static void label_with_allocation(struct launch *launch)
{
    const char *job = variable("SLURM_JOB_ID"), *array = variable("SLURM_ARRAY_JOB_ID");
    const char *task = variable("SLURM_ARRAY_TASK_ID");
    char note[48];

    if (job && array && task)
        snprintf(note, sizeof(note), LABEL_ALLOCATION "%.10s %.10s_%.10s)", job, array, task);
    else if (job && strncmp(launch->label, "slurm ", strlen("slurm ")) != 0)
        snprintf(note, sizeof(note), LABEL_ALLOCATION "%.10s)", job);
    else
        return;
    memcpy(launch->label + min_u64(strlen(launch->label), sizeof(launch->label) - 1 - strlen(note)),
           note, strlen(note) + 1);
}

int launcher_detect(struct launch *launch, struct error *err)
{
    int code = detect(launch, err);

    if (code == COLL_OK && !explicit_present())
        label_with_allocation(launch);
    return code;
}

static int set_path(struct sockaddr_un *address, const char *path, struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address->sun_path))
        return fail(err, COLL_EINVAL,
                    "COLL_SOCKET has %zu characters, and a socket's path can have %zu; give the "
                    "daemon a shorter one",
                    strlen(path), sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, strlen(path));
    return COLL_OK;
}

int launcher_socket(struct sockaddr_un *address, struct error *err)
{
    const char *given = variable("COLL_SOCKET"), *deal = variable("COLL_DEAL");
    char path[2 * sizeof(address->sun_path)];
    struct launch launch;
    uint64_t hosts;
    int code = set_path(address, given ? given : DEFAULT_SOCKET, err);

    if (code || !deal)
        return code;

    const char *colon = parse_number(deal, &hosts);

    if (!colon || *colon != ':' || hosts < 1 || hosts > UINT32_MAX)
        return fail(err, COLL_EINVAL,
                    "COLL_DEAL is \"%.200s\", not HOSTS:DIRECTORY; only collrun should set it",
                    deal);

    /* A COLL_SOCKET that collrun did not set is the user's own choice. */
    snprintf(path, sizeof(path), "%s/0.sock", colon + 1);
    if (given && strcmp(given, path) != 0)
        return COLL_OK;
    code = read_place(innermost(), &launch, err);
    if (code)
        return code;
    snprintf(path, sizeof(path), "%s/%u.sock", colon + 1,
             (unsigned)(launch.rank * hosts / launch.size));
    return set_path(address, path, err);
}

int launcher_timeout(uint64_t *timeout_ns, struct error *err)
{
    const char *text = getenv("COLL_TIMEOUT");

    if (!seconds_parse(text, timeout_ns))
        return fail(err, COLL_EINVAL,
                    "COLL_TIMEOUT is \"%s\"; give seconds, such as 30 or 0.5, or 0 for no limit",
                    text);
    return COLL_OK;
}
