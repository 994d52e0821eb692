/* fabric.conf: what it means, which spellings are alike, and what is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/fabric/policy.h"
#include "daemon/fabric/settings.h"
#include "tests/unit/fabric_text.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define FOUR "nodes = 'n[0-3]';\n"
#define LINE FOUR "topology = { kind = 'mesh'; dims = [4]; };\n"
#define GRAPH FOUR "topology = { kind = 'graph'; switches = 's';\n"
#define TREE LINE "trees = ({ name = 't'; edges = (\n"

static const char everything[] =
    "# every part\n"
    "nodes = ( { name = 'r'; port = 9; }, 'a[1-2]',\n"
    "          { name = 'b[1-2]'; address = '192.0.2.[7-8]'; port = 8000; } );\n"
    "transport = 'tcp'; networks = ['192.0.2.9/24', '2001:db8::/32'];\n"
    "topology = { kind = 'graph'; routers = 'r'; switches = 's'; latency = '2us';\n"
    "  links = ( { from = 'r'; to = 'a[1-2],s'; rate = '8Gbit'; },\n"
    "            { from = 's'; to = 'b[1-2]'; rate = '80Gbit'; cables = 2; } ); };\n"
    "trees = ( { name = 't'; edges = ( { parent = 'b1'; children = 'b2'; },\n"
    "                                  { parent = 'r'; children = 'a1,b1'; } ); } );\n"
    "rules = ( { collective = ['bcast', 'reduce']; max_size = '4GiB'; tree = 't'; },\n"
    "          { algorithm = 'Ring'; chunk_size = 4096; concurrent_sends = 6; } );\n";

static void test_graph_is_read(void **)
{
    struct fabric *fabric = must_fabric("%s", everything);
    const struct vertex *vertices = fabric->vertices;

    assert_int_equal(fabric->n_hosts, 4);
    assert_int_equal(fabric->n_daemons, 5);
    assert_int_equal(fabric->n_arcs, 14);
    assert_int_equal(fabric_find(fabric, "R"), 4);
    assert_string_equal(vertices[0].address, "a1");
    assert_int_equal(vertices[0].port, FABRIC_DEFAULT_PORT);
    assert_string_equal(vertices[3].address, "192.0.2.8");
    assert_int_equal(vertices[3].port, 8000);
    assert_int_equal(vertices[4].port, 9);
    assert_null(vertices[5].address);
    assert_true(fabric->arcs[vertices[2].first_arc].rate == 10e9);
    assert_true(fabric->rate_known && fabric->link_rate == 1e9 && fabric->hop_seconds == 2e-6);
    assert_int_equal(fabric->transport, TRANSPORT_TCP);
    assert_int_equal(fabric->networks[1].address.ss_family, AF_INET6);
    assert_int_equal(fabric->networks[1].prefix_bits, 32);
    fabric_free(fabric);
}

static void test_policy_is_read(void **)
{
    struct fabric *fabric = must_fabric("%s", everything);
    const struct policy_tree *tree = fabric->policy->trees;
    const struct policy_rule *rules = fabric->policy->rules;
    const uint32_t parents[] = {4, NO_VERTEX, 4, 2, NO_VERTEX};

    assert_int_equal(tree->root, 4);
    assert_memory_equal(tree->parent, parents, sizeof(parents));
    assert_true(policy_tree_has(tree, 4) && !policy_tree_has(tree, 1));
    assert_ptr_equal(rules[0].tree, tree);
    assert_true(policy_rule_fits(&rules[0], CALL_REDUCE, 4 * GIB));
    assert_false(policy_rule_fits(&rules[0], CALL_REDUCE, 4 * GIB + 1));
    assert_false(policy_rule_fits(&rules[0], CALL_ALLREDUCE, 1));
    assert_true(policy_rule_fits(&rules[1], CALL_ALLTOALL, UINT64_MAX));
    assert_string_equal(rules[1].algorithm, "ring");
    assert_int_equal(rules[1].chunk_bytes, 4096);
    assert_int_equal(rules[1].concurrent_sends, 6);
    assert_int_equal(rules[1].line, 11);
    fabric_free(fabric);
}

static void test_names_may_be_numbers(void **)
{
    fabric_free(must_fabric("nodes = ('192.0.2.[8-12],7', { name = '1.2'; address = 'a'; });"));
}

/* The digest of 'everything' with each 'old' replaced. */
static uint64_t digest_with(const char *old, const char *new)
{
    char text[2 * sizeof(everything)], *out = text;
    const char *from = everything;

    assert_non_null(strstr(from, old));
    for (const char *at; (at = strstr(from, old)); from = at + strlen(old))
        out = stpcpy(mempcpy(out, from, at - from), new);
    stpcpy(out, from);

    struct fabric *fabric = must_fabric("%s", text);
    uint64_t digest = fabric->digest;
    fabric_free(fabric);
    return digest;
}

static void test_digest_follows_meaning(void **)
{
    static const char *const alike[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {" ", "\t"},
        {"# every", "\xef\xbb\xbf# every"},
        {"6; } );\n", "6; } ); // no newline"},
        {"'graph'", "'Graph'"},
        {"'tcp'", "'TCP'"},
        {"'b1'", "'B1'"},
        {"'bcast'", "'BCAST'"},
        {"kind", "Kind"},
        {"'8Gbit'", "'1 GB/s'"},
        {"'2us'", "'2000ns'"},
        {"'4GiB'", "4294967296L"},
        {"'reduce']", "'reduce',]"},
        {"'a[1-2],s'", "['s', 'a2 a1']"},
        {".9/24", ".0/24"},
        {"port = 9", "port = '9'"},
        {"# every part", "/* @include ' # */"},
    };
    static const char *const different[][2] = {
        {"8000", "8001"},       {"'tcp'", "'rdma'"},
        {"80Gbit", "40Gbit"},   {"cables = 2", "cables = 3"},
        {"'a1,b1'", "'a2,b1'"}, {"4GiB", "2GiB"},
        {"Ring", "chain"},      {"/24", "/25"},
        {"2us", "3us"},
    };
    uint64_t digest = digest_with("#", "#");

    for (size_t i = 0; i < ARRAY_LEN(alike); i++)
        if (digest_with(alike[i][0], alike[i][1]) != digest)
            fail_msg("%s changed the digest", alike[i][1]);
    for (size_t i = 0; i < ARRAY_LEN(different); i++)
        if (digest_with(different[i][0], different[i][1]) == digest)
            fail_msg("%s did not change the digest", different[i][1]);
}

static const struct {
    unsigned line;
    const char *text, *says;
} faults[] = {
    /* What libconfig would let through. */
    {2, FOUR "rules = ({ max_size = 4294967296; });", "too large"},
    {2, FOUR "rules = ({ max_size = 0x100000000; });", "too large"},
    {1, "nodes = ({ name = 'a'; port = 4294967297L; });", "1 to 65535"},
    {1, "nodes = ({ name = 'a'; port = 010; });", "octal"},
    {1, "nodes = ({ name = 'a'; port = 80.5; });", "whole number"},
    {2, FOUR "@include 'other.conf'", "@include"},
    {2, FOUR "/* transport = 'tcp';\n", "comment"},
    {2, FOUR "' transport = 5;", "not closed"},
    {1, "nodes = 'n0;\ntransport = 'tcp';\n", "not closed"},
    {1, "nodes = ['a' /* */ 'b'];", "comma"},
    {1, "nodes = 'a\\x00b';", "\\x00"},
    {1, "nodes = ((((((((((((((((((((", "deep"},
    /* Syntax. */
    {2, FOUR "topology = { kind = torus; };", "torus is not quoted"},
    {2, FOUR "topology = { link_rate = 100Gbit; };", "100Gbit is not a plain number"},
    {2, FOUR "topology = { kind = 'torus';\n\n", "never closed"},
    {2, FOUR "transport = \xe2\x80\x9ctcp\xe2\x80\x9d;", "straight double quotes"},
    {2, FOUR "transport 'tcp';", "name = value"},
    {2, FOUR FOUR, "once"},
    {2, FOUR "Nodes = 'x';", "twice"},
    /* Keys and values. */
    {1, "", "lacks 'nodes'"},
    {2, FOUR "topolgy = {};", "did you mean 'topology'"},
    {2, FOUR "topology = { rate = '1G'; };", "did you mean 'link_rate'"},
    {2, FOUR "topology = { kind = 'fattree'; };", "did you mean 'fat-tree'"},
    {2, FOUR "topology = 'torus:2x2';", "needs a group"},
    {2, FOUR "topology = { dims = [2, 2]; };", "switched topology has no 'dims'"},
    {2, FOUR "topology = { link_rate = 100; };", "not a rate"},
    {2, FOUR "topology = { latency = '0us'; };", "above 0"},
    {2, FOUR "transport = 1;", "needs text"},
    {2, FOUR "networks = ['192.0.2.0/33'];", "not a network"},
    /* Nodes. */
    {1, "nodes = ();", "no host"},
    {1, "nodes = 'n[0-65536]';", "limit of 65536"},
    {2, "nodes = ('n[1-65536]',\n{ name = 'x'; });", "limit of 65536"},
    {2, "nodes = ('n0',\n{ name = 'N0'; });", "twice"},
    {1, "nodes = ({ name = 'a'; address = '192.0.2.1:80'; });", "as 'port'"},
    {1, "nodes = ({ name = 'a'; address = '192.0.2'; });", "IP address"},
    {1, "nodes = '192.0.2.[08-12]';", "leading zeros"},
    {2, FOUR "topology = { kind = 'fat-tree'; down = 4; up = 1; routers = '192.0.2'; };",
     "IP address"},
    {1, "nodes = ({ name = 'a,b'; address = 'c'; });", "one for each name"},
    {2, "nodes = ('a',\n{ name = 'b'; address = 'a'; });", "a and b both listen"},
    /* Shapes. */
    {2, FOUR "topology = { kind = 'torus'; };", "lacks 'dims'"},
    {3, FOUR "topology = { kind = 'torus';\ndims = [4, 4]; };", "needs 16 hosts"},
    {2, FOUR "topology = { kind = 'torus'; dims = [4, 0]; };", "from 1 to"},
    {2, FOUR "topology = { kind = 'mesh'; dims = [65536, 65536, 4]; };", "limit"},
    {2, FOUR "topology = { kind = 'fat-tree'; down = [2, 2]; up = [1]; };", "each level"},
    {2, FOUR "topology = { kind = 'fat-tree'; down = [2, 2]; up = [65536, 65536]; };", "limit"},
    {2, FOUR "topology = { kind = 'fat-tree'; down = 4; up = 1; routers = 'r,s'; };", "names 2"},
    {3, GRAPH "links = ({ from = 's'; to = 'n[0-2]'; }); };", "from n0 to n3"},
    {3, GRAPH "links = ({ from = 'sw'; to = 'n0'; }); };", "did you mean 's'"},
    {3, GRAPH "links = ({ from = 'n0'; to = 'n[0-3]'; }); };", "itself"},
    {2, FOUR "topology = { kind = 'graph'; switches = 'n1'; links = (); };", "both a node"},
    {3,
     "nodes = 'a[1-2000],b[1-2000]';\ntopology = { kind = 'graph';\n"
     "links = ({ from = 'a[1-2000]'; to = 'b[1-2000]'; }); };",
     "limit"},
    /* Trees and rules. */
    {4, TREE "{ parent = 'n0'; children = 'n2'; }); });", "no link joins n0 and n2"},
    {5, TREE "{ parent = 'n0'; children = 'n1'; },\n{ parent = 'n1'; children = 'n0'; }); });",
     "loop"},
    {5, TREE "{ parent = 'n0'; children = 'n1'; },\n{ parent = 'n2'; children = 'n1'; }); });",
     "already has the parent n0"},
    {3, TREE "{ parent = 'n0'; children = 'n1'; }, { parent = 'n2'; children = 'n3'; }); });",
     "two roots"},
    {3, TREE "); });", "no edges"},
    {4,
     GRAPH "links = ({ from = 's'; to = 'n[0-3]'; }); };\n"
           "trees = ({ name = 't'; edges = ({ parent = 's'; children = 'n0'; }); });",
     "passive switch"},
    {5, TREE "{ parent = 'n0'; children = 'n1'; }); });\nrules = ({ tree = 'tt'; });",
     "did you mean 't'"},
    {2, FOUR "rules = ({ collective = 'all_reduce'; });", "did you mean 'allreduce'"},
    {2, FOUR "rules = ({ min_size = '2M'; max_size = '1M'; });", "nothing fits"},
    {2, FOUR "rules = ({ chunk_size = 0; });", "out of range"},
    {2, FOUR "rules = ({ collective = 'bcast'; });", "changes nothing"},
    {2, FOUR "rules = ({ algorithm = 'ring'; tree = 't'; });", "keep one"},
};

static void test_faults_give_line_cause_and_remedy(void **)
{
    for (size_t i = 0; i < ARRAY_LEN(faults); i++) {
        struct error err = {"accepted"}, place;
        struct fabric *fabric;

        error_set(&place, "test.conf:%u: ", faults[i].line);
        if (try_fabric(&fabric, &err, "%s", faults[i].text) == 0 ||
            strstr(err.text, place.text) != err.text || !strstr(err.text, faults[i].says) ||
            !strstr(err.text, "; "))
            fail_msg("%s\ngave: %s", faults[i].text, err.text);
    }
}

static void test_text_past_its_limits(void **)
{
    static const char with_nul[] = "nodes = \"a\";\n\0transport = \"tcp\";";
    struct fabric *fabric;
    struct error err;

    assert_int_equal(fabric_parse(with_nul, sizeof(with_nul) - 1, "f", &fabric, &err), -EINVAL);
    assert_non_null(strstr(err.text, "f:2: a NUL"));
    assert_int_equal(try_fabric(&fabric, &err, FOUR "%*s", (int)SETTINGS_BYTES_MAX, ""), -E2BIG);
    assert_int_equal(try_fabric(&fabric, &err, "nodes = 'n%0255d';", 0), -EINVAL);
    assert_non_null(strstr(err.text, "longer than 255"));
}

/* Whatever one edit does to a config, it is read or refused with a line. */
static void test_damaged_text(void **)
{
    static const char edits[] = "\"\\#/*{}[](),;=-@09x \n\xff";

    for (size_t at = 0; at + 1 < sizeof(everything); at++)
        for (const char *edit = edits; *edit; edit++) {
            struct fabric *fabric;
            struct error err;

            if (try_fabric(&fabric, &err, "%.*s%c%s", (int)at, everything, *edit,
                           everything + at + 1) < 0)
                assert_in_range(strtol(err.text + strlen("test.conf:"), nullptr, 10), 1, 13);
            fabric_free(fabric);
        }
}

/* Every node, link and tree edge has an entry of its own. */
static double seconds_to_parse(uint32_t n_hosts)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    fputs("nodes = (", out);
    for (uint32_t i = 0; i < n_hosts; i++)
        fprintf(out, "{ name = 'n%u'; address = 'ib%u'; port = 7000; },\n", i, i);
    fputs("); topology = { kind = 'graph'; switches = 's'; links = (", out);
    for (uint32_t i = 0; i < n_hosts; i++)
        fprintf(out, "{ from = 's'; to = 'n%u'; },\n", i);
    fputs("); }; trees = ({ name = 'chain'; edges = (", out);
    for (uint32_t i = 1; i < n_hosts; i++)
        fprintf(out, "{ parent = 'n%u'; children = 'n%u'; },\n", i - 1, i);
    fputs("); });", out);
    fclose(out);

    clock_t start = clock();
    struct fabric *fabric = must_fabric("%s", text);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;

    assert_int_equal(fabric->n_hosts, n_hosts);
    fabric_free(fabric);
    free(text);
    return seconds;
}

static void test_largest_config_takes_linear_time(void **)
{
    double small = seconds_to_parse(FABRIC_HOSTS_MAX / 32);
    double large = seconds_to_parse(FABRIC_HOSTS_MAX);

    if (large > 8 * 32 * small)
        fail_msg("32 times the nodes took %.3f s against %.3f s", large, small);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_graph_is_read),
        cmocka_unit_test(test_policy_is_read),
        cmocka_unit_test(test_names_may_be_numbers),
        cmocka_unit_test(test_digest_follows_meaning),
        cmocka_unit_test(test_faults_give_line_cause_and_remedy),
        cmocka_unit_test(test_text_past_its_limits),
        cmocka_unit_test(test_damaged_text),
        cmocka_unit_test(test_largest_config_takes_linear_time),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
