/* Each case is a script for a chain of real processes, run by this program itself: NAME=VALUE sets
 * a variable, "@title" starts a child of that name with the rest of the script as its arguments,
 * and other words only show on command lines. The last process reports what it detects. */
#include "libcoll/client/ancestor.h"
#include "libcoll/client/launcher.h"
#include "libcoll/core/util.h"

#undef fail /* cmocka has its own */

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define COLL "COLL_RANK=1 COLL_SIZE=2 COLL_JOB=a "
#define TORCH_ENV "RANK=2 WORLD_SIZE=3 MASTER_ADDR=n0 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none "
#define OMPI_ENV "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=117 "
#define HYDRA_ENV "PMI_RANK=4 PMI_SIZE=5 MPI_LOCALNRANKS=1 "
#define BATCH_ENV "SLURM_JOB_ID=47 SLURM_PROCID=0 SLURM_NTASKS=6 "
#define SLURM_ENV BATCH_ENV "SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 "
#define PROXY(options) "@hydra_pmi_proxy " options " " HYDRA_ENV
#define TORCH "@python3 " TORCH_ENV
#define OMPI "@orted " OMPI_ENV
#define HYDRA PROXY("--control-port n0:4000 --pgid 0")
#define SLURM "@slurmstepd:[47.0] " SLURM_ENV
#define BATCH "@slurmstepd:[47.batch] " BATCH_ENV

struct outcome {
    int code, socket_code;
    struct launch launch;
    struct sockaddr_un address;
    struct error err, socket_err;
};

static pid_t spawn(char **words, int out)
{
    pid_t child = fork();

    if (child == 0) {
        dup2(out, STDOUT_FILENO);
        execv("/proc/self/exe", words);
        _exit(127);
    }
    return child;
}

static int play(char **words)
{
    struct outcome got = {};

    prctl(PR_SET_NAME, words[0] + 1);
    for (words++; *words; words++) {
        if (**words == '@')
            return waitpid(spawn(words, STDOUT_FILENO), nullptr, 0) < 0;
        if (strchr(*words, '='))
            putenv(*words);
    }
    got.code = launcher_detect(&got.launch, &got.err);
    got.socket_code = launcher_socket(&got.address, &got.socket_err);
    return write(STDOUT_FILENO, &got, sizeof(got)) != sizeof(got);
}

static struct outcome run(const char *script)
{
    char text[2048], *words[128];
    struct outcome got;
    int ends[2], n = 0;

    snprintf(text, sizeof(text), "@login %s @app", script);
    for (char *word = strtok(text, " "); word; word = strtok(nullptr, " "))
        words[n++] = word;
    words[n] = nullptr;
    assert_int_equal(pipe(ends), 0);

    pid_t child = spawn(words, ends[1]);

    close(ends[1]);
    assert_int_equal(read(ends[0], &got, sizeof(got)), sizeof(got));
    close(ends[0]);
    waitpid(child, nullptr, 0);
    return got;
}

static struct launch detect(const char *script)
{
    struct outcome got = run(script);

    if (got.code)
        fail_msg("%s: %s", script, got.err.text);
    return got.launch;
}

static void expect_place(const char *script, uint32_t rank, uint32_t size, const char *label)
{
    struct launch got = detect(script);

    if (got.rank != rank || got.size != size || !strstr(got.label, label))
        fail_msg("%s: rank %u of %u in \"%s\"", script, got.rank, got.size, got.label);
}

static void test_innermost_launcher_wins(void **)
{
    static const struct {
        const char *script, *label;
        uint32_t rank, size;
    } all[] = {
        {TORCH, "torchrun n0:29500", 2, 3},
        {OMPI, "openmpi 117", 3, 4},
        {"@prterun " OMPI_ENV "PMIX_NAMESPACE=prterun-n0-9@1 ", "openmpi prterun-n0-9@1", 3, 4},
        {HYDRA, "hydra n0:4000", 4, 5},
        {SLURM, "slurm 47.0", 5, 6},
    };
    char script[1024];

    for (size_t inner = 0; inner < ARRAY_LEN(all); inner++) {
        for (size_t outer = 0; outer <= ARRAY_LEN(all); outer++) {
            snprintf(script, sizeof(script), "%s %s @wrapper",
                     outer < ARRAY_LEN(all) ? all[outer].script : "", all[inner].script);
            expect_place(script, all[inner].rank, all[inner].size, all[inner].label);
        }
        snprintf(script, sizeof(script), COLL "%s", all[inner].script);
        expect_place(script, 1, 2, "a");
    }
}

/* A launcher's daemon on another node hands over the stale variables together with its own. */
static void test_remote_daemons_are_known_by_name(void **)
{
    expect_place(SLURM TORCH_ENV OMPI_ENV HYDRA_ENV, 5, 6, "slurm");
    expect_place(HYDRA TORCH_ENV OMPI_ENV SLURM_ENV, 4, 5, "hydra");
    expect_place(OMPI TORCH_ENV HYDRA_ENV SLURM_ENV, 3, 4, "openmpi");
    expect_place("@unknown " OMPI_ENV SLURM_ENV, 3, 4, "openmpi");
    expect_place("@unknown " SLURM_ENV "PMI_RANK=5 PMI_SIZE=6", 5, 6, "slurm");
}

static void test_plain_process_is_alone(void **)
{
    static const char *const scripts[] = {
        "",
        "RANK=3",
        "COLL_RANK= COLL_SIZE= COLL_JOB=",
        BATCH "@bash",
        "SLURM_JOB_ID=47 SLURM_NTASKS=6",
        SLURM "SLURM_STEP_ID=4294967290",
        SLURM "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 @bash",
        SLURM BATCH "@bash",
        OMPI TORCH BATCH "@bash",
    };

    for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
        struct launch one = detect(scripts[i]), other = detect(scripts[i]);

        expect_place(scripts[i], 0, 1, "app");
        assert_memory_not_equal(&one.job, &other.job, sizeof(coll_id));
    }
}

static void test_jobs_never_merge(void **)
{
    /* Each row is a job: one rank, and what differs at another. */
    static const char *const jobs[][2] = {
        {COLL, "COLL_RANK=0"},
        {COLL "COLL_JOB=b ", "COLL_RANK=0"},
        {TORCH, "RANK=0 TORCHELASTIC_RESTART_COUNT=1"},
        {TORCH "MASTER_PORT=29501 ", "RANK=0"},
        {TORCH "MASTER_ADDR=n02 MASTER_PORT=9500 ", "RANK=0"},
        {TORCH "MASTER_ADDR=localhost ", "RANK=0"},
        {TORCH "TORCHELASTIC_RUN_ID=x ", "RANK=0"},
        {SLURM OMPI, "OMPI_COMM_WORLD_RANK=0"},
        {SLURM OMPI "PMIX_NAMESPACE=118 ", "OMPI_COMM_WORLD_RANK=0"},
        {OMPI "OMPI_MCA_orte_precondition_transports=1-2 ", "OMPI_COMM_WORLD_RANK=0"},
        {SLURM HYDRA, "PMI_RANK=0 MPI_LOCALNRANKS=4"},
        {SLURM PROXY("--control-port n0:4001 --pgid 0"), "PMI_RANK=0"},
        {PROXY("--control-port n0:4000 --pgid 1"), "PMI_RANK=0 --proxy-id 1"},
        {HYDRA PROXY("--control-port n1:4000 --pgid 0"), "PMI_RANK=0"},
        {SLURM, "SLURM_PROCID=0"},
        {SLURM "SLURM_STEP_ID=1 ", "SLURM_PROCID=0"},
        {SLURM "SLURM_JOB_ID=48 ", "SLURM_PROCID=0"},
        {SLURM "SLURM_RESTART_COUNT=1 ", "SLURM_PROCID=0"},
    };
    struct launch seen[ARRAY_LEN(jobs)];
    char script[1024];

    for (size_t i = 0; i < ARRAY_LEN(jobs); i++) {
        snprintf(script, sizeof(script), "%s%s", jobs[i][0], jobs[i][1]);
        seen[i] = detect(jobs[i][0]);

        struct launch peer = detect(script);

        assert_int_not_equal(peer.rank, seen[i].rank);
        assert_memory_equal(&peer.job, &seen[i].job, sizeof(coll_id));
        for (size_t j = 0; j < i; j++)
            if (memcmp(&seen[i].job, &seen[j].job, sizeof(coll_id)) == 0)
                fail_msg("one id for \"%s\" and \"%s\"", jobs[i][0], jobs[j][0]);
    }
}

static void test_bad_values_get_a_sentence(void **)
{
    static const char *const cases[][2] = {
        {"COLL_RANK=0 COLL_SIZE=2", "COLL_JOB is not set; set all of"},
        {"COLL_RANK=0 COLL_SIZE=1", "COLL_JOB is not set"},
        {OMPI "COLL_JOB=a", "COLL_SIZE is not set"},
        {COLL "COLL_RANK=2", "COLL_RANK is \"2\"; it must be a whole number from 0 to 1"},
        {COLL "COLL_RANK=-1", "COLL_RANK is \"-1\""},
        {COLL "COLL_RANK=1x", "COLL_RANK is \"1x\""},
        {COLL "COLL_RANK=4294967296", "COLL_RANK is"},
        {COLL "COLL_SIZE=0", "COLL_SIZE is \"0\""},
        {COLL "COLL_SIZE=99999999999999999999999", "from 1 to 1048576"},
        {TORCH "WORLD_SIZE=two", "WORLD_SIZE is \"two\""},
        {TORCH "MASTER_ADDR=", "MASTER_ADDR is not set"},
        {TORCH "MASTER_PORT=", "MASTER_PORT is not"},
        {OMPI "PMIX_NAMESPACE=", "PMIX_NAMESPACE is not set"},
        {SLURM "SLURM_PROCID=6", "SLURM_PROCID is \"6\""},
        {HYDRA "PMI_SIZE=", "PMI_SIZE is not set"},
        {HYDRA_ENV, "cannot tell this Hydra job from others"},
        {"PMI_RANK=0 PMI_SIZE=2", "not by a launcher that libcoll knows"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct outcome got = run(cases[i][0]);

        if (got.code != COLL_EINVAL || !strstr(got.err.text, cases[i][1]))
            fail_msg("%s: %d, \"%s\"", cases[i][0], got.code, got.err.text);
    }
}

#define DEAL(hosts) "COLL_DEAL=" #hosts ":/a:b COLL_SOCKET=/a:b/0.sock "
#define FORTY "/123456789/123456789/123456789/123456789"

static void test_socket(void **)
{
    static const struct {
        const char *script, *want;
        int code;
    } cases[] = {
        {"", "/run/colld/colld.sock", COLL_OK},
        {"COLL_SOCKET=/x COLL_RANK=bad", "/x", COLL_OK},
        {DEAL(4), "/a:b/0.sock", COLL_OK},
        {DEAL(2) OMPI, "/a:b/1.sock", COLL_OK},
        {DEAL(2) OMPI "OMPI_COMM_WORLD_RANK=1", "/a:b/0.sock", COLL_OK},
        {DEAL(16) OMPI TORCH, "/a:b/10.sock", COLL_OK},
        {DEAL(5) HYDRA_ENV, "/a:b/4.sock", COLL_OK},
        {DEAL(2) OMPI "COLL_SOCKET=/x", "/x", COLL_OK},
        {DEAL(0), "COLL_DEAL is", COLL_EINVAL},
        {"COLL_DEAL=4", "COLL_DEAL is", COLL_EINVAL},
        {DEAL(2) COLL "COLL_RANK=9", "COLL_RANK is", COLL_EINVAL},
        {"COLL_SOCKET=" FORTY FORTY FORTY, "has 120 characters", COLL_EINVAL},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct outcome got = run(cases[i].script);

        assert_int_equal(got.socket_code, cases[i].code);
        if (cases[i].code)
            assert_non_null(strstr(got.socket_err.text, cases[i].want));
        else
            assert_string_equal(got.address.sun_path, cases[i].want);
    }
}

/* A directory opens, and then fails to read. */
static void test_a_failed_read_is_not_an_empty_file(void **)
{
    struct strings strings;

    assert_false(ancestor_read(&(struct ancestor){}, "fd", &strings));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_innermost_launcher_wins),
        cmocka_unit_test(test_remote_daemons_are_known_by_name),
        cmocka_unit_test(test_plain_process_is_alone),
        cmocka_unit_test(test_jobs_never_merge),
        cmocka_unit_test(test_bad_values_get_a_sentence),
        cmocka_unit_test(test_socket),
        cmocka_unit_test(test_a_failed_read_is_not_an_empty_file),
    };

    if (argc && argv[0][0] == '@')
        return play(argv);
    clearenv();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
