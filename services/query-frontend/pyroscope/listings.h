/* listings.h: the methods that say which types, labels and series there are. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"

#define LABEL_TYPE_ID BYTES("__profile_type__")

/* A label's values in the last hour. */
bool listing_recent(struct call *call, struct bytes name, struct text_list *out, struct err *err)
    MUST_USE;

bool listing_types(struct call *call, const Querier__V1__ProfileTypesRequest *request,
                   struct buffer *out, struct err *err) MUST_USE;
bool listing_names(struct call *call, const Types__V1__LabelNamesRequest *request,
                   struct buffer *out, struct err *err) MUST_USE;
bool listing_values(struct call *call, const Types__V1__LabelValuesRequest *request,
                    struct buffer *out, struct err *err) MUST_USE;
bool listing_series(struct call *call, const Querier__V1__SeriesRequest *request,
                    struct buffer *out, struct err *err) MUST_USE;
bool listing_stats(struct call *call, const Types__V1__GetProfileStatsRequest *request,
                   struct buffer *out, struct err *err) MUST_USE;
