/* uploads.h: files that are kept for viewing, as tenant records. Their handlers are here too. */
#pragma once

#include "services/query-frontend/v1/call.h"

/* The content, in the call's arena. Fails with ERR_NOT_FOUND once it has expired. */
bool uploads_get(struct api_call *call, const char *id, struct bytes *out, struct err *err)
    MUST_USE;
