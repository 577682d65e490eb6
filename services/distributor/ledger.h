/* ledger.h: what a distributor remembers between requests, in fixed memory: each tenant's rate and
 * retention, what each account has used of its quota, and when undated profiles first came. The
 * entries that have been idle longest make room. Any thread may call; time is an argument.
 *
 * An account is a tenant or one of its usage groups, named by ledger_key(). */
#pragma once

#include "common/service/tenant_limits.h"

struct ledger;

/* Rates and quotas are divided by `distributors`. NULL when out of memory. */
struct ledger *ledger_new(size_t distributors);
void ledger_free(struct ledger *self);

/* The tenant's own account has the empty group. */
uint64_t ledger_key(const char *tenant, struct bytes group);

/* A token bucket that may go into debt: a request passes while any tokens are left, and pays once
 * its size is known. So a flood is refused before it is decoded, and no profile is too large ever
 * to pass. Gives the time until tokens are left, which is 0 if they are now. */
int64_t ledger_rate_wait_ns(struct ledger *self, uint64_t account_key,
                            const struct tenant_limits *limits, int64_t monotonic_ns);
void ledger_rate_pay(struct ledger *self, uint64_t account_key, const struct tenant_limits *limits,
                     size_t size_bytes);

enum quota_verdict {
    QUOTA_OPEN,
    QUOTA_TRICKLE, /* It is used up, but this request is one of those that still pass. */
    QUOTA_CLOSED,
};

enum quota_verdict ledger_quota_check(struct ledger *self, uint64_t account_key,
                                      const struct tenant_limits *limits, struct quota quota,
                                      int64_t now_ns);
void ledger_quota_pay(struct ledger *self, uint64_t account_key, const struct tenant_limits *limits,
                      size_t size_bytes, int64_t now_ns);

/* As the metastore gives it. */
struct retention {
    int64_t cutoff_ns;
    int64_t period_ns; /* 0 is for ever. */
};

enum retention_state {
    RETENTION_FRESH,
    RETENTION_STALE,   /* *out is usable, and this caller is the one to ask again. */
    RETENTION_UNKNOWN, /* Ask. */
};

enum retention_state ledger_retention(struct ledger *self, uint64_t account_key,
                                      int64_t monotonic_ns, struct retention *out);
void ledger_set_retention(struct ledger *self, uint64_t account_key, int64_t monotonic_ns,
                          struct retention retention);

/* When a profile with an ID but no time first came. Equal identities count once only at equal
 * times, so its retries must be given the same one. */
int64_t ledger_first_seen_ns(struct ledger *self, uint64_t account_key, uint64_t identity,
                             int64_t now_ns);
