/* rejections.h: counts what was refused or dropped, and remembers each tenant's latest cases, since
 * most senders log nothing. Its memory is fixed. Any thread may call. */
#pragma once

#include "common/base/buffer.h"
#include "services/distributor/reason.h"

#define REJECTIONS_PER_TENANT 50
#define REJECTIONS_KEPT 1000

struct rejection {
    const char *tenant; /* NULL if it is not known: then the case is only counted. */
    const char *sender;
    struct bytes agent; /* The User-Agent header. */
    const char *route;  /* Static. */
    struct bytes service;
    enum reason reason;
    const char *cause;
    size_t count;
    int64_t time_ns;
};

struct rejections;

/* NULL when out of memory. */
struct rejections *rejections_new(void);
void rejections_free(struct rejections *self);

/* Cases equal in tenant, sender, route, service and reason share an entry, with the latest cause.
 * Text is copied, and cut if it is long. */
void rejections_add(struct rejections *self, const struct rejection *r);

/* Appends {"rejections": [...]}, latest first. */
void rejections_write(struct rejections *self, const char *tenant, struct buffer *out);
