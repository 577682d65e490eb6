/* upload_send.h: sends a batch to the server as OTLP, which can say all that any format can. */
#pragma once

#include "common/net/client.h"
#include "common/profile/batch.h"

/* Returns once every profile is stored. The profiles have their time and an ID or a content hash,
 * so a request that is sent again counts once. Fails with the server's cause for a refusal. */
bool upload_send(struct client *client, const struct batch *batch, size_t request_bytes,
                 struct err *err) MUST_USE;
