/* Hostlists, sizes, rates and times. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/hostlist.h"
#include "daemon/fabric/units.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static void test_hostlists_expand(void **)
{
    static const struct {
        const char *text, *names;
    } cases[] = {
        {"tux[0-2,12,18-19]", "tux0 tux1 tux2 tux12 tux18 tux19"},
        {"n[008-011]", "n008 n009 n010 n011"},
        {"n[8-11]", "n8 n9 n10 n11"},
        {"r[0-1]_b[1,3]-ib", "r0_b1-ib r0_b3-ib r1_b1-ib r1_b3-ib"},
        {" a,b\tc\r\nim[0], ", "a b c im0"},
        {"n[1, 3 - 4].example.org", "n1.example.org n3.example.org n4.example.org"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct names names = {};
        struct error err, joined = {""};

        assert_int_equal(hostlist_expand(cases[i].text, 6, &names, &err), 0);
        for (uint32_t k = 0; k < names.count; k++)
            error_set(&joined, "%s%s%s", joined.text, k ? " " : "", names.items[k]);
        assert_string_equal(joined.text, cases[i].names);
        names_clear(&names);
    }
}

static void test_hostlists_refuse(void **)
{
    static const struct {
        const char *text;
        int code;
    } cases[] = {
        {" ,", -EINVAL},       {"n[0-3", -EINVAL},   {"n0-3]", -EINVAL},
        {"n[]", -EINVAL},      {"n[3-0]", -EINVAL},  {"n[a-c]", -EINVAL},
        {"n[0-[1]]", -EINVAL}, {"n[1,]", -EINVAL},   {"n[0-3],N2", -EINVAL},
        {"n\033", -EINVAL},    {"n[0-100]", -E2BIG}, {"n[1-4294967296][1-4294967296]", -E2BIG},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct names names = {};
        struct error err;

        if (hostlist_expand(cases[i].text, 100, &names, &err) != cases[i].code)
            fail_msg("%s", cases[i].text);
        names_clear(&names);
    }
}

static void test_hostlists_are_written_back(void **)
{
    static const char *const lists[] = {"n[0-15]", "n[8-12,20],login,n[08-09]x",
                                        "r1-n[01-04]-ib,r2-n01-ib", "a,b", "n[9,010,3-4]"};

    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        struct names names = {};
        struct error err;
        char text[64] = "";
        FILE *out = fmemopen(text, sizeof(text), "w");

        assert_int_equal(hostlist_expand(lists[i], 100, &names, &err), 0);
        hostlist_write(out, (const char *const *)names.items, names.count);
        fclose(out);
        assert_string_equal(text, lists[i]);
        names_clear(&names);
    }
}

static int parse_size_as_real(const char *text, double *value, struct error *err)
{
    uint64_t bytes = 0;
    int rc = parse_size(text, &bytes, err);

    *value = (double)bytes;
    return rc;
}

#define SIZE parse_size_as_real
#define REFUSED (-1)

static void test_quantities(void **)
{
    static const struct {
        int (*parse)(const char *, double *, struct error *);
        const char *text;
        double want;
    } cases[] = {
        {SIZE, "4096", 4096},
        {SIZE, "64k", 65536},
        {SIZE, " 1.5 MiB ", 1572864},
        {SIZE, "4GIB", 0x1p32},
        {SIZE, "2GB", 2e9},
        {SIZE, "0 bytes", 0},
        {SIZE, "", REFUSED},
        {SIZE, "-1", REFUSED},
        {SIZE, "1.024", REFUSED},
        {SIZE, "1,024", REFUSED},
        {SIZE, "0x10", REFUSED},
        {SIZE, "nan", REFUSED},
        {SIZE, "1e30", REFUSED},
        {SIZE, "4 Gbit", REFUSED},
        {SIZE, "4 K B", REFUSED},
        {parse_rate, "100Gbit", 12.5e9},
        {parse_rate, "100G", 12.5e9},
        {parse_rate, "100 gbps", 12.5e9},
        {parse_rate, "100Gb/s", 12.5e9},
        {parse_rate, "12.5GB/s", 12.5e9},
        {parse_rate, "8MBIT/S", 1e6},
        {parse_rate, "1MiB/s", 1048576},
        {parse_rate, "100", REFUSED},
        {parse_rate, "100GB", REFUSED},
        {parse_rate, "100GBPS", REFUSED},
        {parse_rate, "0Gbit", REFUSED},
        {parse_seconds, "2.5us", 2.5e-6},
        {parse_seconds, "10 MS", 0.01},
        {parse_seconds, "5", REFUSED},
        {parse_seconds, "1e999s", REFUSED},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err;
        double got;

        if (cases[i].parse(cases[i].text, &got, &err) < 0)
            got = REFUSED;
        if (got != cases[i].want && (float)got / (float)cases[i].want != 1)
            fail_msg("'%s' gave %g", cases[i].text, got);
    }
}

static void test_quantities_are_written(void **)
{
    assert_string_equal(format_size(1000).text, "1000 B");
    assert_string_equal(format_size(MIB - 1).text, "1 MiB");
    assert_string_equal(format_size(3 * MIB / 2).text, "1.5 MiB");
    assert_string_equal(format_rate(12.5e9).text, "100 Gbit/s");
    assert_string_equal(format_seconds(12.34e-6).text, "12.3 us");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hostlists_expand),           cmocka_unit_test(test_hostlists_refuse),
        cmocka_unit_test(test_hostlists_are_written_back), cmocka_unit_test(test_quantities),
        cmocka_unit_test(test_quantities_are_written),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
