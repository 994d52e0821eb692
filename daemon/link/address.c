#include "daemon/link/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

static const uint8_t *host_bytes(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
    return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static int host_bits(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? 32 : 128;
}

socklen_t address_length(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

union address address_from(const struct sockaddr *address)
{
    union address copy = {.v6 = {}}, plain = {.v6 = {}};

    memcpy(&copy, address, address_length(address));
    if (copy.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&copy.v6.sin6_addr))
        return copy;
    plain.v4.sin_family = AF_INET;
    plain.v4.sin_port = copy.v6.sin6_port;
    plain.v4.sin_addr.s_addr = copy.v6.sin6_addr.s6_addr32[3];
    return plain;
}

union address address_with_port(union address address, uint16_t port)
{
    address.v4.sin_port = htons(port); /* where both families keep it */
    return address;
}

bool address_parse(const char *text, union address *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    if (getaddrinfo(text, nullptr, &hints, &found) != 0)
        return false;
    *address = address_from(found->ai_addr);
    freeaddrinfo(found);
    return true;
}

struct address_text address_format(const struct sockaddr *address)
{
    struct address_text result;
    char host[INET6_ADDRSTRLEN] = "";

    inet_ntop(address->sa_family, host_bytes(address), host, sizeof(host));
    snprintf(result.text, sizeof(result.text), address->sa_family == AF_INET ? "%s:%u" : "[%s]:%u",
             host, ntohs(((const struct sockaddr_in *)address)->sin_port));
    return result;
}

int address_common_bits(const struct sockaddr *a, const struct sockaddr *b)
{
    if (a->sa_family != b->sa_family)
        return -1;
    for (int byte = 0; byte < host_bits(a) / 8; byte++) {
        unsigned differing = host_bytes(a)[byte] ^ host_bytes(b)[byte];

        if (differing)
            return 8 * byte + 7 - (int)log2_floor(differing);
    }
    return host_bits(a);
}

bool address_same_host(const struct sockaddr *a, const struct sockaddr *b)
{
    return address_common_bits(a, b) == host_bits(a);
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}
