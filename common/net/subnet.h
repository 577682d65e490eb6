/* subnet.h: ranges of IP addresses. An IPv4 address equals its IPv4-mapped IPv6 form. */
#pragma once

#include "common/net/address.h"

struct subnet {
    uint8_t bytes[16];
    unsigned bits;
};

/* "10.0.0.0/8", "fd00::/8", or one address. Names are not looked up. Fails with ERR_INVALID. */
bool subnet_parse(const char *text, struct subnet *out, struct err *err) MUST_USE;

/* `address` is an IP address as text. Anything else is in no subnet. */
bool subnet_holds(const struct subnet *subnet, const char *address);

bool address_is_loopback(const union address *address);
