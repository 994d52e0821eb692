#include "daemon/system/egress.h"

#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool ask_route(int fd, const union address *address)
{
    bool v4 = address->any.sa_family == AF_INET;
    size_t bytes = v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        struct in6_addr destination;
    } request = {.header = {.nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg)) + RTA_LENGTH(bytes),
                            .nlmsg_type = RTM_GETROUTE,
                            .nlmsg_flags = NLM_F_REQUEST},
                 .route = {.rtm_family = address->any.sa_family, .rtm_dst_len = 8 * bytes},
                 .attribute = {RTA_LENGTH(bytes), RTA_DST}};

    memcpy(&request.destination, v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr,
           bytes);
    return send(fd, &request, request.header.nlmsg_len, 0) > 0;
}

/* The kernel has answered by the time that send() returns. */
static struct egress read_route(int fd)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        char attributes[1024];
    } reply;
    struct egress egress = {};

    if (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < (ssize_t)sizeof(reply.header) ||
        reply.header.nlmsg_type != RTM_NEWROUTE || reply.header.nlmsg_len > sizeof(reply))
        return egress;

    int left = (int)RTM_PAYLOAD(&reply.header);

    egress.local = reply.route.rtm_type == RTN_LOCAL;
    for (struct rtattr *at = RTM_RTA(&reply.route); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == RTA_OIF)
            memcpy(&egress.index, RTA_DATA(at), sizeof(egress.index));
    return egress;
}

struct egress egress_toward(const union address *address)
{
    int fd =
        address->any.sa_family ? socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE) : -1;
    struct egress egress = {};
    struct ifreq interface = {};

    if (fd < 0)
        return egress;
    if (ask_route(fd, address))
        egress = read_route(fd);
    if (if_indextoname(egress.index, interface.ifr_name) &&
        ioctl(fd, SIOCGIFMTU, &interface) == 0) {
        memcpy(egress.name, interface.ifr_name, sizeof(egress.name));
        egress.mtu = (unsigned)interface.ifr_mtu;
    }
    close(fd);
    return egress;
}
