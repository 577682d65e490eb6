/* merge.h: the methods that add up stacks: flame graphs, trees, pprof, DOT and diffs. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"
#include "services/query-frontend/pyroscope/flame.h"

typedef Querier__V1__SelectMergeStacktracesRequest merge_request;
#define MERGE_REQUEST_INIT QUERIER__V1__SELECT_MERGE_STACKTRACES_REQUEST__INIT

/* It ignores `async`. */
bool merge_stacktraces(struct call *call, const merge_request *request, struct buffer *out,
                       struct err *err) MUST_USE;
bool merge_spans(struct call *call, const Querier__V1__SelectMergeSpanProfileRequest *request,
                 struct buffer *out, struct err *err) MUST_USE;
bool merge_profile(struct call *call, const Querier__V1__SelectMergeProfileRequest *request,
                   struct buffer *out, struct err *err) MUST_USE;
bool merge_diff(struct call *call, const Querier__V1__DiffRequest *request, struct buffer *out,
                struct err *err) MUST_USE;

/* The same answers, for other encodings. They ignore `format`. */
bool merge_flame(struct call *call, const merge_request *request, struct flame *out,
                 struct err *err) MUST_USE;
bool merge_flame_diff(struct call *call, const merge_request *left, const merge_request *right,
                      struct flame *out, struct err *err) MUST_USE;
/* Appends nothing when there is no data. */
bool merge_dot(struct call *call, const merge_request *request, struct buffer *out, struct err *err)
    MUST_USE;
