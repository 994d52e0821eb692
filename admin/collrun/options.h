/* The command line. */
#ifndef COLLRUN_OPTIONS_H
#define COLLRUN_OPTIONS_H

#define EXIT_USAGE 2
#define LOCAL_RANKS_MAX 4096

struct options {
    unsigned ranks; /* 0: run the command once, as a launcher */
    const char *topology, *transport, *address;
    const char *link_rate, *fabric_extra; /* may be NULL */
    bool keep_going;
    char **command;
};

/* Exits after --help or --version, or with a message on wrong usage. */
void options_parse(int argc, char **argv, struct options *options);

#endif
