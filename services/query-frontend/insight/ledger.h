/* ledger.h: costs by name, which become the rows of GetCost. First post the range's totals, then
 * rank, and then post the trend, which only the listed rows keep. */
#pragma once

#include "services/query-frontend/insight/origin.h"
#include "services/query-frontend/v1/call.h"

enum resource {
    RESOURCE_CPU,
    RESOURCE_MEMORY,
    RESOURCES
};

/* What a value is a value of. */
struct posting {
    enum resource resource;
    enum {
        POST_TOTAL,
        POST_PREVIOUS,
        POST_STEP
    } kind;
    size_t step;
    double hours; /* That a total of memory was held for. */
};

struct entry {
    struct bytes name;
    enum category category;
    int64_t total[RESOURCES];
    int64_t with_callees[RESOURCES];
    double byte_hours;
    double money;
    uint64_t open_until; /* The poster's. */
    Api__CostRow *row;   /* Once ranked, if it is listed. */
};

/* Start with the first four members, and {.arena = arena} in `names`. */
struct ledger {
    struct arena *arena;
    const Api__Prices *prices;
    struct time_range range;
    size_t step_count;

    struct intern names;
    VEC(struct entry) entries;
    struct entry whole;
    Api__CostRow *other;
    bool overflowed;
};

/* It moves with the next call. NULL when the arena refuses. */
struct entry *ledger_entry(struct ledger *ledger, struct bytes name) MUST_USE;

void ledger_post(struct ledger *ledger, struct entry *entry, struct posting posting, int64_t value);
void ledger_add(struct ledger *ledger, int64_t *sum, int64_t value);

/* Fills the response's `rows`, `row_count`, `other` and `total`. False when the arena refuses. */
bool ledger_rank(struct ledger *ledger, uint32_t limit, Api__GetCostResponse *out) MUST_USE;

/* A row without a trend. NULL when the arena refuses. */
Api__CostRow *ledger_row(const struct ledger *ledger, const struct entry *entry) MUST_USE;
