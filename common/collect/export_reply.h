/* export_reply.h: what an OTLP receiver's answer means for the request. */
#pragma once

#include "common/collect/http.h"

#define GRPC_PREFIX_BYTES 5

enum export_verdict {
    EXPORT_ACCEPTED, /* Perhaps in part. */
    EXPORT_RETRY,    /* The receiver, the network or the credentials are at fault. */
    EXPORT_DOUBTFUL, /* The receiver failed, perhaps on this very request: retry a few times. */
    EXPORT_REFUSED,
};

/* Within the call's `done`. Fills `why` unless all of it was accepted. */
enum export_verdict export_reply_judge(const struct http_call *call, uint64_t *rejected_profiles,
                                       struct err *why);
