/* ask.h: the engine's inside. Each call of engine.h turns its selection into an ask, runs it once
 * or more, and makes its result of the answer. */
#pragma once

#include "common/profile/cell_table.h"
#include "common/profile/panel.h"
#include "common/profile/tree_builder.h"
#include "services/query-frontend/engine/engine.h"
#include "services/query-frontend/engine/plan.h"

struct engine {
    struct engine_config config;
    struct metastore_client *metastore;
    struct peers *backends;
    struct budget *budget;
    atomic_uint backend_threads; /* As the latest answer gave them. */
};

/* When a call that begins now must end, on the monotonic clock. */
int64_t engine_deadline(const struct engine *engine, const struct engine_context *context);

struct ask {
    struct engine *engine;
    struct engine_context *context;
    int64_t started_ns; /* Monotonic. */
    int64_t deadline_ns;

    struct selector selector;
    Backend__Query query;
    struct time_range rows; /* Those to read. Beyond the query's own range for some kinds. */
};

/* The backends' answers added up, in the member that the query's kind names. */
struct answer {
    struct arena arena;
    struct tree_builder tree;
    struct stack_builder stacks;
    struct cell_table cells;
    struct panel panel;      /* Its caller sets its shape. */
    struct coverage covered; /* Tidy. */
};

void answer_release(struct answer *answer);
#define SCOPED_ANSWER __attribute__((cleanup(answer_release)))

/* Adds the time since ask_begin() to the context's stats. */
void ask_end(struct ask *ask);
#define SCOPED_ASK __attribute__((cleanup(ask_end)))

/* Checks the selection, so that a bad one fails whether or not there is any data. */
bool ask_begin(struct ask *ask, struct engine *engine, struct engine_context *context,
               Backend__Kind kind, const struct selection *selection, struct err *err) MUST_USE;

/* These set parts of the query, and borrow their arguments' text. */
bool ask_group_by(struct ask *ask, struct text_list names, struct err *err) MUST_USE;
bool ask_search(struct ask *ask, struct bytes expression, struct err *err) MUST_USE;
bool ask_for_profiles(struct ask *ask, const struct profile_id *ids, size_t count, struct err *err)
    MUST_USE;
void ask_for_mean(struct ask *ask);

static inline ProtobufCBinaryData to_wire(struct bytes text)
{
    return (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
}

static inline struct grid ask_grid(const struct ask *ask)
{
    const Backend__Query *query = &ask->query;
    return grid_make((struct time_range){query->from, query->to}, query->origin, query->step);
}

/* Fails with ERR_TIMEOUT or ERR_CANCELED when the answer is no longer wanted. */
bool ask_is_wanted(const struct ask *ask, struct err *err) MUST_USE;

/* Plans the query, has the backends run it and merges their answers, in out->arena, which the
 * caller has made. If compaction has deleted an object meanwhile, it starts again. */
bool ask_run(struct ask *ask, struct answer *out, struct err *err) MUST_USE;

/* A copy in `arena` whose names and values are each followed by a NUL. */
bool labels_for_result(struct arena *arena, struct labels labels, struct labels *out) MUST_USE;
