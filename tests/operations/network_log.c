// Preloaded into a process: logs every name that it looks up and every address that it sends to,
// in the file that NETWORK_LOG names, and lets only loopback through.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int allow(const char *host, const char *port) {
    FILE *log = fopen(getenv("NETWORK_LOG"), "a");
    fprintf(log, "%s %s\n", host, port);
    fclose(log);
    errno = ENETUNREACH;
    return !strcmp(host, "127.0.0.1") || !strcmp(host, "::ffff:127.0.0.1");
}

static int allow_address(const struct sockaddr *address, socklen_t size) {
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return 1;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return allow(host, port);
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
    return !host || allow(host, "lookup") ? REAL(getaddrinfo)(host, port, hints, found) : EAI_FAIL;
}

int connect(int socket, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return allow_address(to.__sockaddr__, size) ? REAL(connect)(socket, to, size) : -1;
}

ssize_t sendto(int socket, const void *data, size_t length, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t size) {
    if (!allow_address(to.__sockaddr__, size)) return -1;
    return REAL(sendto)(socket, data, length, flags, to, size);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    if (!allow_address(message->msg_name, message->msg_namelen)) return -1;
    return REAL(sendmsg)(socket, message, flags);
}
