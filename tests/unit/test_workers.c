/* The crew, the shares that the engine cuts for it, and the processors beside a network interface.
 */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/engine/shares.h"
#include "daemon/system/workers.h"

#undef fail
#include <cmocka.h>

static int start_crew(void **state)
{
    struct error err;

    return workers_start(3, (struct crew **)state, &err);
}

static int stop_crew(void **state)
{
    workers_stop(*state);
    return 0;
}

static void count_task(void *counts, unsigned index)
{
    ((unsigned *)counts)[index]++;
}

static void each_task_runs_once_before_the_return(void **state)
{
    for (unsigned round = 0; round < 20000; round++) {
        unsigned counts[CREW_MAX] = {}, n = round % (CREW_MAX + 1);

        crew_run(*state, n, count_task, counts);
        for (unsigned i = 0; i < CREW_MAX; i++)
            assert_int_equal(counts[i], i < n);
    }
}

static void shares_give_the_bits_of_the_whole(void **state)
{
    enum {
        COUNT = 70001
    };
    static float a[COUNT], b[COUNT], whole[COUNT], shared[COUNT];
    const struct kernel *kernel = kernel_find(COLL_BF16, COLL_SUM);

    for (unsigned i = 0; i < COUNT; i++) {
        a[i] = (float)i;
        b[i] = 1 / (float)(i + 1);
    }
    for (unsigned form = 0; form < 6; form++) {
        unsigned n_partial = form / 2, ranks = form % 2 * 2;
        struct fold fold = {whole, (const void *[]){a, b}, 2, n_partial, COUNT, ranks};

        kernel->fold(&fold);
        fold.out = shared;
        shared_fold(*state, kernel, &fold, type_size(COLL_BF16));
        assert_memory_equal(whole, shared, sizeof(whole));
    }
    for (int shift = -1; shift <= 1; shift += 2) {
        shared_copy(*state, (char *)shared, (char *)a, sizeof(a));
        shared_copy(*state, (char *)(shared + 1 + shift), (char *)(shared + 1), sizeof(a) - 8);
        assert_memory_equal(shared + 1 + shift, a + 1, sizeof(a) - 8);
    }
}

static void copies_are_exact_at_any_alignment(void **state)
{
    static char from[3 * CREW_SHARE_BYTES], to[sizeof(from)], expected[sizeof(from)];

    for (size_t i = 0; i < sizeof(from); i++)
        from[i] = (char)hash_mix(1, i);
    for (size_t bytes = 1; bytes + 200 < sizeof(from); bytes += bytes / 7 + 1) {
        size_t in = hash_mix(2, bytes) % 100, out = hash_mix(3, bytes) % 100;

        memcpy(expected + out, from + in, bytes);
        shared_copy(*state, to + out, from + in, bytes);
        assert_memory_equal(to, expected, sizeof(to));
    }
}

static void put(const char *root, const char *interface, const char *name, const char *text)
{
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", root, interface);
    mkdir(path, 0700);
    snprintf(path, sizeof(path), "%s/%s/device", root, interface);
    mkdir(path, 0700);
    snprintf(path, sizeof(path), "%s/%s/%s", root, interface, name);

    FILE *file = fopen(path, "w");

    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void the_fastest_interfaces_choose_the_processors(void **)
{
    char root[] = "/tmp/colld-net-XXXXXX";
    cpu_set_t cpus;

    assert_non_null(mkdtemp(root));
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < 9; cpu++)
        CPU_SET(cpu, &cpus);
    assert_false(cpus_near_nic(root, 1, &cpus));
    put(root, "eth0", "speed", "1000\n");
    put(root, "eth0", "device/local_cpulist", "0-3\n");
    put(root, "ib0", "speed", "200000\n");
    put(root, "ib0", "device/local_cpulist", "4-5,8-11\n");
    put(root, "ib1", "speed", "200000\n");
    put(root, "ib1", "device/local_cpulist", "7\n");
    put(root, "virtual", "speed", "400000\n");
    assert_false(cpus_near_nic(root, 5, &cpus));
    assert_true(cpus_near_nic(root, 4, &cpus));
    for (int cpu = 0; cpu < 12; cpu++)
        assert_int_equal(CPU_ISSET(cpu, &cpus), cpu == 4 || cpu == 5 || cpu == 7 || cpu == 8);
    nftw(root, remove_entry, 4, FTW_DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_before_the_return),
        cmocka_unit_test(shares_give_the_bits_of_the_whole),
        cmocka_unit_test(copies_are_exact_at_any_alignment),
        cmocka_unit_test(the_fastest_interfaces_choose_the_processors),
    };

    return cmocka_run_group_tests(tests, start_crew, stop_crew);
}
