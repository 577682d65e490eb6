#include "common/net/subnet.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "common/base/bytes.h"

/* Gives how many bits the address has as it is written, or 0. */
static unsigned read_address(struct bytes text, uint8_t out[16])
{
    char copy[INET6_ADDRSTRLEN] = "";
    if (!text.size || text.size >= sizeof copy)
        return 0;
    memcpy(copy, text.data, text.size);
    memset(out, 0, 10);
    out[10] = out[11] = 0xff;
    if (inet_pton(AF_INET, copy, out + 12) == 1)
        return 32;
    return inet_pton(AF_INET6, copy, out) == 1 ? 128 : 0;
}

bool subnet_parse(const char *text, struct subnet *out, struct err *err)
{
    struct bytes length = bytes_of(text);
    unsigned width = read_address(bytes_split(&length, '/'), out->bytes);
    int64_t bits = width;
    if (!width || (strchr(text, '/') && (!length.size || !isdigit(length.data[0]) ||
                                         !bytes_to_i64(length, &bits) || bits > width)))
        return err_set(err, ERR_INVALID, "\"%.*s\" is not an IP address or a range like 10.0.0.0/8",
                       BYTES_ARG(bytes_of(text)));
    out->bits = 128 - width + (unsigned)bits;
    return true;
}

bool subnet_holds(const struct subnet *subnet, const char *address)
{
    uint8_t bytes[16];
    if (!read_address(bytes_of(address), bytes))
        return false;
    size_t whole = subnet->bits / 8;
    unsigned rest = subnet->bits % 8;
    return memcmp(bytes, subnet->bytes, whole) == 0 &&
           (!rest || (bytes[whole] ^ subnet->bytes[whole]) >> (8 - rest) == 0);
}

bool address_is_loopback(const union address *address)
{
    static const struct subnet v4 = {{[10] = 0xff, 0xff, 127}, 104};
    static const struct subnet v6 = {{[15] = 1}, 128};
    char text[ADDRESS_TEXT_BYTES];
    address_format_host(address, text);
    return subnet_holds(&v4, text) || subnet_holds(&v6, text);
}
