/* call.h: one call of Pyroscope's API, and its conventions put into the engine's terms.
 *
 * A method takes a call and its request, and appends its response to `out` as protobuf. The
 * caller looks for a refused append. */
#pragma once

#include "proto/querier/v1/querier.pb-c.h"
#include "services/query-frontend/frontend.h"
#include "services/query-frontend/pyroscope/pieces.h"

struct call {
    struct frontend *frontend;
    struct arena *arena;
    struct engine_context context;
    struct read_limits limits;
    int64_t now_ns;                /* The same in every attempt at one request. */
    const struct request *request; /* NULL in a query that has outlived it. */
};

struct call call_of(const struct request *request, struct arena *arena, int64_t now_ns);

/* Saturates. */
int64_t call_ms_to_ns(int64_t time_ms);

/* From milliseconds that are both inside the range, within the tenants' limits. */
bool call_range(const struct call *call, int64_t start_ms, int64_t end_ms, struct time_range *out,
                struct err *err) MUST_USE;

/* The ID without the sixth part that some clients add. */
bool call_type_id(const struct call *call, const char *given, struct bytes *out, struct err *err)
    MUST_USE;

/* The part that every query of samples has. */
bool call_select(const struct call *call, const char *type_id, const char *selector,
                 int64_t start_ms, int64_t end_ms, struct selection *out, struct err *err) MUST_USE;
#define CALL_SELECT(call, message, out, err)                                                  \
    call_select(call, (message)->profile_typeid, (message)->label_selector, (message)->start, \
                (message)->end, out, err)

/* Copies that part from one kind of request to another. */
#define COPY_SELECTION(to, from)                                                                   \
    ((to)->profile_typeid = (from)->profile_typeid, (to)->label_selector = (from)->label_selector, \
     (to)->start = (from)->start, (to)->end = (from)->end)

/* Narrows the selection to the selector's call site. `stacks` may be NULL. */
bool call_select_site(const struct call *call, const Types__V1__StackTraceSelector *stacks,
                      struct selection *selection, struct err *err) MUST_USE;

bool call_texts(const struct call *call, char *const *texts, size_t count, struct text_list *out,
                struct err *err) MUST_USE;

/* How many nodes to keep when the client asks for `wanted`. 0 is all. */
bool call_max_nodes(const struct call *call, int64_t wanted, size_t *out, struct err *err) MUST_USE;
