/* IPv4 and IPv6 socket addresses. */
#ifndef LINK_ADDRESS_H
#define LINK_ADDRESS_H

#include <netinet/in.h>

#include "libcoll/core/util.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

socklen_t address_length(const struct sockaddr *address);

/* A copy in which an IPv4 address mapped into IPv6 is plain IPv4 again. */
union address address_from(const struct sockaddr *address);
union address address_with_port(union address address, uint16_t port);

/* False if 'text' is not a numeric address. Never asks a name server. */
bool address_parse(const char *text, union address *address);

/* As "192.0.2.1:7471" or "[2001:db8::1]:7471". */
struct address_text address_format(const struct sockaddr *address);

bool address_is_loopback(const union address *address);

/* How many leading bits two addresses share; -1 if their families differ. */
int address_common_bits(const struct sockaddr *a, const struct sockaddr *b);
bool address_same_host(const struct sockaddr *a, const struct sockaddr *b);

#endif
