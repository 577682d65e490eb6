/* settings.h: a tenant's named strings. Each is a record, stamped with its modifiedAt. */
#pragma once

#include "proto/settings/v1/settings.pb-c.h"
#include "services/query-frontend/pyroscope/call.h"

bool settings_get(struct call *call, const Settings__V1__GetSettingsRequest *request,
                  struct buffer *out, struct err *err) MUST_USE;
bool settings_set(struct call *call, const Settings__V1__SetSettingsRequest *request,
                  struct buffer *out, struct err *err) MUST_USE;
bool settings_delete(struct call *call, const Settings__V1__DeleteSettingsRequest *request,
                     struct buffer *out, struct err *err) MUST_USE;
