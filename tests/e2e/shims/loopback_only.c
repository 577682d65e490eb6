/* Preloaded into a server that has no option for its address: it listens on 127.0.0.1 alone. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t size)
{
    const struct sockaddr *address = given.__sockaddr__;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address->sa_family == AF_INET) {
        four = *given.__sockaddr_in__;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (const struct sockaddr *)&four;
    } else if (address->sa_family == AF_INET6) {
        six = *given.__sockaddr_in6__;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
        address = (const struct sockaddr *)&six;
    }
    return (int)syscall(SYS_bind, fd, address, size);
}
