#include "admin/collrun/options.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/include/coll.h"

static const char usage[] =
    "usage: collrun [-n RANKS] [OPTION...] PROGRAM [ARG...]\n"
    "Runs a job on a private fabric of daemons on this machine, and cleans up.\n"
    "\n"
    "  -n RANKS             start this many ranks, dealt to the hosts in equal blocks;\n"
    "                       without it, run PROGRAM once: mpirun, torchrun or a shell\n"
    "  --topology SHAPE     switched:8, mesh:4x4, torus:4x4x4, fat-tree:4x4 (switched:1)\n"
    "  --transport NAME     auto, rdma or tcp (tcp, or auto with --address)\n"
    "  --address IP         where the daemons listen (127.0.0.1)\n"
    "  --link-rate RATE     the rate to plan for, such as 100Gbit; nothing is slowed\n"
    "  --fabric-extra FILE  add this file's trees and rules to fabric.conf\n"
    "  --keep-going         let the job run on after a rank or a daemon fails\n"
    "\n"
    "The exit status is that of the first rank to fail.\n";

static const struct option long_options[] = {
    {"topology", required_argument, nullptr, 'T'},
    {"transport", required_argument, nullptr, 't'},
    {"address", required_argument, nullptr, 'a'},
    {"link-rate", required_argument, nullptr, 'r'},
    {"fabric-extra", required_argument, nullptr, 'x'},
    {"keep-going", no_argument, nullptr, 'k'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {},
};

static unsigned parse_ranks(const char *text)
{
    char *end;
    unsigned long ranks = strtoul(text, &end, 10);

    if (!isdigit((unsigned char)*text) || *end || ranks < 1 || ranks > LOCAL_RANKS_MAX)
        errx(EXIT_USAGE, "-n takes a number of ranks from 1 to %d, not '%s'", LOCAL_RANKS_MAX,
             text);
    return ranks;
}

static void take_option(struct options *options, int option, const char *value)
{
    switch (option) {
    case 'n':
        options->ranks = parse_ranks(value);
        break;
    case 'T':
        options->topology = value;
        break;
    case 't':
        if (strcmp(value, "auto") != 0 && strcmp(value, "rdma") != 0 && strcmp(value, "tcp") != 0)
            errx(EXIT_USAGE, "--transport takes auto, rdma or tcp, not '%s'", value);
        options->transport = value;
        break;
    case 'a':
        options->address = value;
        break;
    case 'r':
        options->link_rate = value;
        break;
    case 'x':
        options->fabric_extra = value;
        break;
    case 'k':
        options->keep_going = true;
        break;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("collrun " COLL_VERSION);
        exit(EXIT_SUCCESS);
    default:
        errx(EXIT_USAGE, "--help lists the options");
    }
}

void options_parse(int argc, char **argv, struct options *options)
{
    int option;

    *options = (struct options){.topology = "switched:1"};
    while ((option = getopt_long(argc, argv, "+n:h", long_options, nullptr)) >= 0)
        take_option(options, option, optarg);
    if (optind == argc)
        errx(EXIT_USAGE, "name a program to run, as in: collrun -n 4 --topology torus:2x2 ./app");
    options->command = argv + optind;

    /* Loopback carries no RDMA, and 'auto' would report that as a fault wherever ports are up. */
    if (!options->transport)
        options->transport = options->address ? "auto" : "tcp";
    if (!options->address)
        options->address = "127.0.0.1";
}
