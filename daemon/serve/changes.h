/* The daemon's side of the verbs that change the cluster. collctl leads each change: it claims most
 * daemons, so that no other change can go ahead, and then hands its own daemon the next record. */
#ifndef SERVE_CHANGES_H
#define SERVE_CHANGES_H

#include "daemon/serve/watch/survey.h"

/* A claim that is neither used nor given up ends after this. */
#define CLAIM_NS (10 * SECOND)

#define ADMIN_ONLY "only root and the members of colld.conf's admin_group may do this; use sudo"

/* Topic "standing": configs_describe(), with the "record" in force by its digest; the "ranks" and
 * "groups" on this node; how many of those groups are "aggregating" in routers; their "partners",
 * as the keys of an object (see group_name_partners()); and whether this node "is_drained". */
json_t *changes_standing(struct server *server, const struct inquiry *inquiry);

/* Topic "claim TOKEN", with a hexadecimal token: the standing, whether the claim is "granted"
 * (absent unless an administrator gives a token other than 0), and what a config must fit: "rdma",
 * "addresses", and what stands "in_the_way" of any change. */
json_t *changes_claim(struct server *server, const struct inquiry *inquiry);
/* Topic "unclaim TOKEN". */
json_t *changes_unclaim(struct server *server, const struct inquiry *inquiry);

/* Topic "keys [FINGERPRINT]": the fingerprint of the "key" in the key file, and whether an "older"
 * one is still accepted. If the given fingerprint is that of the file, the older key is retired. A
 * file that cannot be loaded gives only a "problem". */
json_t *changes_keys(struct server *server, const struct inquiry *inquiry);

/* Request "config": configs_describe() with the drained nodes, this "node" and its "file", and how
 * many of its "neighbours" have "answered" a dial, and how many of those run an "unlike" config. */
json_t *changes_config(struct server *server);

/* Takes the record in an administrator's file as the next epoch. Returns a COLL_E* code. */
int changes_install(struct server *server, int fd, struct error *err);

#endif
