/* about.h: what the server says of itself. */
#pragma once

#include "proto/capabilities/v1/feature_flags.pb-c.h"
#include "services/query-frontend/pyroscope/call.h"

bool about_features(struct call *call, const Capabilities__V1__GetFeatureFlagsRequest *request,
                    struct buffer *out, struct err *err) MUST_USE;

/* Appends JSON. */
bool about_build(struct call *call, struct buffer *out, struct err *err) MUST_USE;
