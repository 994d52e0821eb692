/* Between the listening socket, in clients_socket.c, and its connections, in clients.c. */
#ifndef SERVE_CLIENTS_SOCKET_H
#define SERVE_CLIENTS_SOCKET_H

#include "daemon/serve/clients.h"

/* Holds one descriptor back, so that a daemon that has run out can still accept and say so. */
void clients_keep_spare(struct server *server);
void clients_socket_close(struct server *server);

/* Takes over a connection that there is no room for. */
void clients_turn_away(struct server *server, int fd, uint32_t uid, const struct error *why);

#endif
