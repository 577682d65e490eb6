/* status.h: the one table from error codes to what HTTP, Connect and gRPC call them. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

struct status {
    int http;
    int grpc;
    const char *connect;
};

/* ERR_INVALID and ERR_LIMIT are 400, ERR_TOO_LARGE is 413, ERR_RATE is 429, and ERR_OVERLOADED,
 * ERR_UNAVAILABLE and ERR_IO are 503. The rest follow their Connect namesakes. */
struct status status_of(enum err_code code);

/* The way back, for replies. Our servers put err_code_name() in this header, which is exact;
 * with any other server the HTTP status decides. */
#define STATUS_HEADER "x-flarestack-error"
enum err_code status_to_code(struct bytes status_header, int http_status);

/* The reason phrase, such as "Not Found". */
const char *status_reason(int http_status);

/* Fills `err` with the code and the message of a failure's body: Connect's JSON, or any text. */
void status_read_failure(enum err_code code, int http_status, struct bytes body, struct err *err);
