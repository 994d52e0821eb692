/* Turns another tool's description of a cluster into a fabric.conf. */
#ifndef IMPORT_IMPORT_H
#define IMPORT_IMPORT_H

#include <jansson.h>
#include <stdio.h>

#include "daemon/fabric/fabric.h"
#include "daemon/fabric/names.h"

enum import_format {
    IMPORT_SLURM,
    IMPORT_IBNETDISCOVER,
};

struct import_request {
    enum import_format format;
    FILE *file;
    const char *origin;        /* names the file in errors */
    struct names hosts;        /* the hosts to keep; all, if it is empty */
    double link_rate;          /* of cables whose rate the file does not give; 0 if unknown */
    uint32_t oversubscription; /* a Slurm leaf's hosts for each of its uplinks; 1 or more */
};

struct import_result {
    char *text;            /* the fabric.conf */
    struct fabric *fabric; /* what a daemon reads from it */
    json_t *notes; /* what was skipped or assumed: each sentence, with the items that it is about */
};

/* An error gives the file's line, the cause and a remedy. Clear the result in either case. */
int import_fabric(const struct import_request *request, struct import_result *result,
                  struct error *err);
void import_result_clear(struct import_result *result);

#endif
