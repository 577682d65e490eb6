/* adhoc.h: uploaded files that are kept for viewing. Each is a record, stamped with the time of
 * its upload in milliseconds, and expires with the tenant's retention. */
#pragma once

#include "proto/adhocprofiles/v1/adhocprofiles.pb-c.h"
#include "services/query-frontend/pyroscope/call.h"

bool adhoc_upload(struct call *call, const Adhocprofiles__V1__UploadRequest *request,
                  struct buffer *out, struct err *err) MUST_USE;
bool adhoc_get(struct call *call, const Adhocprofiles__V1__GetRequest *request, struct buffer *out,
               struct err *err) MUST_USE;
bool adhoc_list(struct call *call, const Adhocprofiles__V1__ListRequest *request,
                struct buffer *out, struct err *err) MUST_USE;
bool adhoc_diff(struct call *call, const Adhocprofiles__V1__DiffRequest *request,
                struct buffer *out, struct err *err) MUST_USE;
