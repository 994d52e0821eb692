/* The adapter's environment variables. */
#ifndef MPI_SETTINGS_H
#define MPI_SETTINGS_H

struct settings {
    bool stats;               /* COLL_STATS */
    bool require;             /* COLL_REQUIRE */
    bool host_buffers;        /* COLL_HOST_BUFFERS */
    double roll_call_seconds; /* COLL_ROLL_CALL, or else COLL_TIMEOUT */
};

extern struct settings settings;

/* Ends the process if a value is malformed. */
void settings_read(void);

#endif
