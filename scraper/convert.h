/* convert.h: one scraped pprof file into the profiles that are sent. Each of its types is one of:
 *
 *     a recording  the file covers a stated time: CPU, or anything asked for with ?seconds=
 *     a counter    Go's alloc_*, contentions and delay: the gain since the last scrape is sent
 *     a snapshot   the rest, sent as it is
 */
#pragma once

#include "common/profile/batch.h"
#include "scraper/config.h"
#include "scraper/delta.h"

/* What is remembered of an endpoint. Start with zeros. */
struct history {
    struct baseline baseline; /* Its entries are from malloc, and charged to the budget. */
    int64_t time_ns;
};

struct conversion {
    struct bytes body;
    const struct profile_config *config;
    const char *type_name;
    struct labels labels; /* Borrowed by the batch, as type_name is. */
    bool timed;
    int64_t interval_ns;
    int64_t asked_ns; /* When the request was made, and when it was answered. */
    int64_t answered_ns;
    size_t limit_bytes; /* Once inflated. */

    bool restarted;
    size_t entry_count; /* Of counters that had a baseline, and how many of them changed. */
    size_t changed_count;
    const char *note; /* Static: something that a person should know. */
};

/* Adds profiles to the batch, and moves the history on. On failure it does neither, and
 * the batch keeps what it had; if its arena refused, it takes no more. */
bool convert_scrape(struct conversion *conversion, struct history *history, struct batch *batch,
                    struct err *err) MUST_USE;

void history_clear(struct history *history, struct budget *budget);
