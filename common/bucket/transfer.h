/* transfer.h: one blocking HTTP request through libcurl. It follows no redirect. */
#pragma once

#include "common/bucket/driver.h"
#include "common/bucket/idle.h"

#define TRANSFER_KEPT_BYTES (16 * KIB)

struct transfer {
    const char *method;
    const char *url;
    const char *headers[8]; /* Whole lines; NULL is skipped. */
    const struct upload *body;
    const char *range; /* "first-last" */
    bool nearby;       /* A service of this host: no proxy, and little patience. */

    /* Optional: gets the body of a 2xx answer. The first call has no bytes and comes after the
     * headers, whether or not a body follows. */
    bool (*receive)(struct transfer *transfer, struct bytes piece, struct err *err);
    void *data;

    /* The answer. */
    long status;
    int64_t length;      /* -1 if not stated. */
    int64_t range_start; /* -1 if not stated. */
    int64_t modified_ns;
    uint64_t received_bytes; /* Given to `receive` before this call of it. */
    char etag[128];          /* Empty if there is none. */
    char bucket_region[64];
    size_t kept_size; /* The start of a body that did not go to `receive`. */
    uint8_t kept[TRANSFER_KEPT_BYTES];
};

/* True if a whole answer came, whatever its status. Fails with the error of `receive`, or with
 * ERR_UNAVAILABLE, ERR_TIMEOUT or ERR_IO. */
bool transfer_run(struct idle *handles, struct transfer *transfer, int64_t deadline_ns,
                  struct err *err) MUST_USE;

void transfer_close_idle(struct idle *handles);

static inline struct bytes transfer_kept(const struct transfer *transfer)
{
    return (struct bytes){transfer->kept, transfer->kept_size};
}

/* Hands out an upload in order. Start with {upload}. */
struct upload_cursor {
    const struct upload *upload;
    size_t piece;
    size_t offset;
};

/* Returns how many bytes it wrote: 0 at the end. */
size_t upload_cursor_read(struct upload_cursor *cursor, void *out, size_t size);
