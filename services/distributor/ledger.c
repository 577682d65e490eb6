#include "services/distributor/ledger.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/hash.h"

/* A key has WAYS places in its table. */
#define SLOTS 8192
#define WAYS 8

#define RETENTION_FRESH_NS (5 * NS_PER_SECOND)
#define FIRST_SEEN_NS NS_PER_HOUR
/* SDKs send every 10 or 15 s, and many at once. */
#define DEFAULT_BURST_SECONDS 15

struct slot {
    uint64_t key;
    uint64_t turn; /* Of its latest use. 0 if it is free. */
};

struct account {
    bool has_tokens;
    double tokens;
    int64_t filled_ns;

    int64_t quota_period;
    int64_t quota_used_bytes;
    int64_t trickle_period;
    int64_t trickle_count;

    bool has_retention;
    struct retention retention;
    int64_t retention_asked_ns;
};

struct ledger {
    pthread_mutex_t lock;
    size_t distributors;
    uint64_t turns;
    struct slot account_slots[SLOTS];
    struct account accounts[SLOTS];
    struct slot arrival_slots[SLOTS];
    int64_t arrivals_ns[SLOTS];
};

struct ledger *ledger_new(size_t distributors)
{
    struct ledger *self = calloc(1, sizeof *self);
    if (self) {
        pthread_mutex_init(&self->lock, NULL);
        self->distributors = MAX(distributors, 1);
    }
    return self;
}

void ledger_free(struct ledger *self)
{
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

uint64_t ledger_key(const char *tenant, struct bytes group)
{
    return hash_bytes(group, hash_bytes(bytes_of(tenant), hash_table_seed));
}

/* Gives the key a place, and says whether it had one already. */
static bool claim(struct ledger *self, struct slot *slots, uint64_t key, size_t *place)
{
    size_t first = key % (SLOTS / WAYS) * WAYS;
    bool found = false;
    *place = first;
    for (size_t i = first; i < first + WAYS && !found; i++) {
        found = slots[i].turn && slots[i].key == key;
        if (found || slots[i].turn < slots[*place].turn)
            *place = i;
    }
    slots[*place] = (struct slot){key, ++self->turns};
    return found;
}

/* The caller unlocks. */
static struct account *lock_account(struct ledger *self, uint64_t key)
{
    size_t place;
    pthread_mutex_lock(&self->lock);
    if (!claim(self, self->account_slots, key, &place))
        self->accounts[place] = (struct account){0};
    return &self->accounts[place];
}

int64_t ledger_rate_wait_ns(struct ledger *self, uint64_t account_key,
                            const struct tenant_limits *limits, int64_t monotonic_ns)
{
    if (!limits->rate_bytes_per_second)
        return 0;
    double per_second = (double)limits->rate_bytes_per_second / (double)self->distributors;
    double per_ns = per_second / NS_PER_SECOND;
    double burst =
        limits->burst_bytes ? (double)limits->burst_bytes : per_second * DEFAULT_BURST_SECONDS;

    struct account *account = lock_account(self, account_key);
    int64_t elapsed_ns = MAX(monotonic_ns - account->filled_ns, 0);
    double tokens =
        account->has_tokens ? fmin(burst, account->tokens + per_ns * (double)elapsed_ns) : burst;
    account->has_tokens = true;
    account->tokens = tokens;
    account->filled_ns += elapsed_ns;
    pthread_mutex_unlock(&self->lock);
    return tokens > 0 ? 0 : (int64_t)fmin(1 - tokens / per_ns, NS_PER_DAY);
}

void ledger_rate_pay(struct ledger *self, uint64_t account_key, const struct tenant_limits *limits,
                     size_t size_bytes)
{
    if (!limits->rate_bytes_per_second)
        return;
    lock_account(self, account_key)->tokens -= (double)size_bytes;
    pthread_mutex_unlock(&self->lock);
}

static int64_t period_number(enum quota_period period, int64_t now_ns)
{
    if (period != QUOTA_MONTH)
        return now_ns / (period == QUOTA_HOUR ? NS_PER_HOUR : NS_PER_DAY);
    struct tm date = {0};
    gmtime_r(&(time_t){now_ns / NS_PER_SECOND}, &date);
    return (int64_t)date.tm_year * 12 + date.tm_mon;
}

static struct account *lock_quota(struct ledger *self, uint64_t key,
                                  const struct tenant_limits *limits, int64_t now_ns)
{
    int64_t period = period_number(limits->quota_period, now_ns);
    struct account *account = lock_account(self, key);
    /* A request that began just before the period's end must not turn the meter back. */
    if (period != account->quota_period && period != account->quota_period - 1) {
        account->quota_period = period;
        account->quota_used_bytes = 0;
    }
    return account;
}

static bool trickles(struct account *account, const struct tenant_limits *limits, int64_t now_ns)
{
    int64_t period = now_ns / MAX(limits->throttled_period_ns, 1);
    if (period != account->trickle_period) {
        account->trickle_period = period;
        account->trickle_count = 0;
    }
    return account->trickle_count++ < limits->throttled_requests;
}

enum quota_verdict ledger_quota_check(struct ledger *self, uint64_t account_key,
                                      const struct tenant_limits *limits, struct quota quota,
                                      int64_t now_ns)
{
    if (!quota.limit_bytes && !quota.reached)
        return QUOTA_OPEN;
    struct account *account = lock_quota(self, account_key, limits, now_ns);
    enum quota_verdict verdict = QUOTA_OPEN;
    if (quota.reached ||
        account->quota_used_bytes >= MAX(quota.limit_bytes / (int64_t)self->distributors, 1))
        verdict = trickles(account, limits, now_ns) ? QUOTA_TRICKLE : QUOTA_CLOSED;
    pthread_mutex_unlock(&self->lock);
    return verdict;
}

void ledger_quota_pay(struct ledger *self, uint64_t account_key, const struct tenant_limits *limits,
                      size_t size_bytes, int64_t now_ns)
{
    lock_quota(self, account_key, limits, now_ns)->quota_used_bytes += (int64_t)size_bytes;
    pthread_mutex_unlock(&self->lock);
}

enum retention_state ledger_retention(struct ledger *self, uint64_t account_key,
                                      int64_t monotonic_ns, struct retention *out)
{
    struct account *account = lock_account(self, account_key);
    enum retention_state state = account->has_retention ? RETENTION_FRESH : RETENTION_UNKNOWN;
    if (account->has_retention && monotonic_ns - account->retention_asked_ns > RETENTION_FRESH_NS) {
        account->retention_asked_ns = monotonic_ns;
        state = RETENTION_STALE;
    }
    *out = account->retention;
    pthread_mutex_unlock(&self->lock);
    return state;
}

void ledger_set_retention(struct ledger *self, uint64_t account_key, int64_t monotonic_ns,
                          struct retention retention)
{
    struct account *account = lock_account(self, account_key);
    account->has_retention = true;
    account->retention = retention;
    account->retention_asked_ns = monotonic_ns;
    pthread_mutex_unlock(&self->lock);
}

int64_t ledger_first_seen_ns(struct ledger *self, uint64_t account_key, uint64_t identity,
                             int64_t now_ns)
{
    size_t place;
    pthread_mutex_lock(&self->lock);
    if (!claim(self, self->arrival_slots, hash_u64(identity, account_key), &place) ||
        now_ns - self->arrivals_ns[place] > FIRST_SEEN_NS)
        self->arrivals_ns[place] = now_ns;
    int64_t first_ns = self->arrivals_ns[place];
    pthread_mutex_unlock(&self->lock);
    return first_ns;
}
