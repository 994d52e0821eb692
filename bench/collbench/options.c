#include "bench/collbench/options.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTES_MAX (UINT64_C(1) << 40)
#define CALLS_MAX 1000000000

static const char usage[] =
    "usage: %s [COLLECTIVE...] [OPTION...]\n"
    "Times collectives and checks their results. Run one copy for each rank.\n"
    "\n"
    "COLLECTIVE is allreduce (the default), barrier, bcast, reduce, scan, exscan, gather,\n"
    "scatter, allgather, alltoall, reduce_scatter, one of the last five with a final v, or all.\n"
    "\n"
    "  -b, --minbytes SIZE    a rank's largest buffer starts at this size (8); K, M, G\n"
    "  -e, --maxbytes SIZE    and grows up to this one (16M)\n"
    "  -f, --stepfactor N     by this factor (2)\n"
    "  -t, --time SECONDS     how long to time each size (0.1)\n"
    "  -n, --iters N          time this many calls instead\n"
    "  -w, --warmup_iters N   untimed calls after the first one (0)\n"
    "  -d, --datatype TYPE    i8 to i64, u8 to u64, f16, bf16, f32 (the default), f64,\n"
    "                         i32_loc, i64_loc, f32_loc, f64_loc, or all\n"
    "  -o, --op OP            sum (the default), prod, min, max, avg, band, bor, bxor, land,\n"
    "                         lor, lxor, sum_reproducible, minloc, maxloc, or all\n"
    "  -r, --root RANK        (0)\n"
    "  -p, --place WHERE      out, in, or both (the default)\n"
    "  -m, --memory KIND      malloc (the default), or coll for the library's own\n"
    "      --order RANK,...   renumber the ranks: these become 0, 1, 2 and so on\n"
    "  -g, --groups N         cut them into N equal groups, which all run at once\n"
    "      --script FILE      run once for each line, with its words as further arguments\n"
    "      --nonblocking      start each call, then wait for it\n"
    "      --overlap[=SECONDS]  also time it with a sleep before the wait, by default as\n"
    "                         long as the call takes alone\n"
    "  -J, --json             print one JSON object instead of the table\n"
    "\n"
    "Exit status: 0 if every result is right, 1 if not or a call fails, 2 for wrong usage.\n";

enum {
    OPTION_NONBLOCKING = 256,
    OPTION_OVERLAP,
    OPTION_ORDER,
    OPTION_SCRIPT,
};

static const struct option long_options[] = {
    {"minbytes", required_argument, nullptr, 'b'},
    {"maxbytes", required_argument, nullptr, 'e'},
    {"stepfactor", required_argument, nullptr, 'f'},
    {"time", required_argument, nullptr, 't'},
    {"iters", required_argument, nullptr, 'n'},
    {"warmup_iters", required_argument, nullptr, 'w'},
    {"datatype", required_argument, nullptr, 'd'},
    {"op", required_argument, nullptr, 'o'},
    {"root", required_argument, nullptr, 'r'},
    {"place", required_argument, nullptr, 'p'},
    {"memory", required_argument, nullptr, 'm'},
    {"order", required_argument, nullptr, OPTION_ORDER},
    {"groups", required_argument, nullptr, 'g'},
    {"script", required_argument, nullptr, OPTION_SCRIPT},
    {"nonblocking", no_argument, nullptr, OPTION_NONBLOCKING},
    {"overlap", optional_argument, nullptr, OPTION_OVERLAP},
    {"json", no_argument, nullptr, 'J'},
    {"help", no_argument, nullptr, 'h'},
    {},
};

static uint64_t parse_number(int option, const char *text, uint64_t min, uint64_t max)
{
    static const char suffixes[] = "KMG";
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : nullptr;
    unsigned shift = suffix ? 10 * (suffix - suffixes + 1) : 0;

    if (!isdigit((unsigned char)*text) || end[suffix != nullptr] || value > max >> shift ||
        value << shift < min)
        errx(EXIT_USAGE, "-%c takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
             option, min, max, text);
    return value << shift;
}

static double parse_seconds(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);

    if (*end || !(value > 0 && value <= 3600))
        errx(EXIT_USAGE, "%s takes seconds, above 0 and up to 3600, not '%s'", option, text);
    return value;
}

/* The set that 'name' stands for: one member, or all 'n'. */
static uint32_t parse_set(const char *what, const char *name, int (*find)(const char *), unsigned n)
{
    int member = find(name);

    if (strcmp(name, "all") == 0)
        return (1u << n) - 1;
    if (member < 0)
        errx(EXIT_USAGE, "there is no %s '%s'; --help lists them", what, name);
    return 1u << member;
}

/* Also takes the names that nccl-tests uses. */
static int find_type(const char *name)
{
    static const char *const nccl_names[] = {"int8",  "int16",    "int32",  "int64",
                                             "uint8", "uint16",   "uint32", "uint64",
                                             "half",  "bfloat16", "float",  "double"};

    for (unsigned type = 0; type < ARRAY_LEN(nccl_names); type++)
        if (strcmp(name, nccl_names[type]) == 0)
            return type;
    return type_by_name(name);
}

static uint32_t parse_places(const char *text)
{
    if (strcmp(text, "out") == 0)
        return 1u << OUT_OF_PLACE;
    if (strcmp(text, "in") == 0)
        return 1u << IN_PLACE;
    if (strcmp(text, "both") != 0)
        errx(EXIT_USAGE, "-p takes out, in or both, not '%s'", text);
    return (1u << PLACES) - 1;
}

static void take_option(struct options *options, int option, const char *value)
{
    switch (option) {
    case 'b':
        options->min_bytes = parse_number(option, value, 1, BYTES_MAX);
        break;
    case 'e':
        options->max_bytes = parse_number(option, value, 1, BYTES_MAX);
        break;
    case 'f':
        options->factor = parse_number(option, value, 2, MIB);
        break;
    case 't':
        options->seconds = parse_seconds("-t", value);
        break;
    case 'n':
        options->iterations = parse_number(option, value, 1, CALLS_MAX);
        break;
    case 'w':
        options->warmups = parse_number(option, value, 0, CALLS_MAX);
        break;
    case 'd':
        options->types = parse_set("type", value, find_type, TYPE_COUNT);
        break;
    case 'o':
        options->ops = parse_set("operation", value, op_by_name, OP_COUNT);
        break;
    case 'r':
        options->root = parse_number(option, value, 0, RANKS_MAX - 1);
        break;
    case 'p':
        options->places = parse_places(value);
        break;
    case 'm':
        options->library_memory = strcmp(value, "coll") == 0;
        if (!options->library_memory && strcmp(value, "malloc") != 0)
            errx(EXIT_USAGE, "-m takes malloc or coll, not '%s'", value);
        break;
    case 'g':
        options->groups = parse_number(option, value, 1, RANKS_MAX);
        break;
    case OPTION_ORDER:
        options->order = value;
        break;
    case OPTION_SCRIPT:
        options->script = value;
        break;
    case OPTION_OVERLAP:
        options->sleep_seconds = value ? parse_seconds("--overlap", value) : 0;
        options->overlap = options->nonblocking = true;
        break;
    case OPTION_NONBLOCKING:
        options->nonblocking = true;
        break;
    case 'J':
        options->json = true;
        break;
    case 'h':
        printf(usage, program_invocation_short_name);
        exit(EXIT_SUCCESS);
    default:
        errx(EXIT_USAGE, "--help lists the options");
    }
}

/* An end of the range that was not given makes way for the one that was. */
static void settle_sizes(struct options *options)
{
    if (!options->max_bytes)
        options->max_bytes = max_u64(options->min_bytes, 16 * MIB);
    if (!options->min_bytes)
        options->min_bytes = min_u64(options->max_bytes, 8);
    if (options->min_bytes > options->max_bytes)
        errx(EXIT_USAGE, "-b %" PRIu64 " is above -e %" PRIu64 "; swap them", options->min_bytes,
             options->max_bytes);
}

void options_parse(int argc, char **argv, struct options *options)
{
    int option;

    *options = (struct options){.types = 1u << COLL_F32,
                                .ops = 1u << COLL_SUM,
                                .places = parse_places("both"),
                                .factor = 2,
                                .groups = 1,
                                .seconds = 0.1};
    optind = 0;
    while ((option =
                getopt_long(argc, argv, "b:e:f:t:n:w:d:o:r:p:m:g:Jh", long_options, nullptr)) >= 0)
        take_option(options, option, optarg);
    for (int i = optind; i < argc; i++)
        options->kinds |= parse_set("collective", argv[i], call_kind_by_name, CALL_INVALID);
    if (!options->kinds)
        options->kinds = 1u << CALL_ALLREDUCE;
    settle_sizes(options);
}

int options_position(const struct options *options, int rank, int size)
{
    const char *next = options->order;
    int position = -1, n = 0;

    if (!next)
        return rank;
    for (char *end; isdigit((unsigned char)*next) && n < size; next = end + (*end == ','), n++)
        if (strtoul(next, &end, 10) == (unsigned long)rank)
            position = n;
    return *next || n < size ? -1 : position;
}
