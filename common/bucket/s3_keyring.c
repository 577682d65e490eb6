#include "common/bucket/s3_keyring.h"

#include "common/base/clock.h"
#include "common/base/wait.h"

/* AWS offers new keys at least five minutes before the old ones expire. */
#define RENEW_AHEAD_NS (4 * NS_PER_MINUTE)
#define RENEW_PAUSE_NS (10 * NS_PER_SECOND)
#define REREAD_NS NS_PER_MINUTE /* For keys with no expiry, whose file may be replaced. */
/* The most that a request with good keys in hand waits for new ones. */
#define SPARE_RENEWAL_NS (2 * NS_PER_SECOND)

enum freshness {
    KEYS_NONE,
    KEYS_AGING,
    KEYS_FRESH,
};

bool s3_keyring_init(struct s3_keyring *keyring, const struct s3_location *location,
                     struct err *err)
{
    *keyring = (struct s3_keyring){location, s3_key_source_choose(location),
                                   PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    return keyring->source ||
           err_set(err, ERR_INVALID,
                   "there are no keys for the bucket; set AWS_ACCESS_KEY_ID and "
                   "AWS_SECRET_ACCESS_KEY, or AWS_EC2_METADATA_DISABLED=false for an EC2 "
                   "instance's role, or another source that docs/buckets.md lists");
}

static enum freshness copy_keys(struct s3_keyring *keyring, struct s3_keys *out)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&keyring->lock);
    *out = keyring->keys;
    bool usable = keyring->usable && (!out->expires_ns || now_ns < out->expires_ns);
    bool fresh = now_ns < keyring->renew_ns;
    pthread_mutex_unlock(&keyring->lock);
    return !usable ? KEYS_NONE : fresh ? KEYS_FRESH : KEYS_AGING;
}

/* With `fetching` held. */
static bool renew(struct s3_keyring *keyring, struct s3_keys *out, int64_t deadline_ns,
                  struct err *err)
{
    enum freshness held = copy_keys(keyring, out);
    if (held == KEYS_FRESH)
        return true;
    if (held == KEYS_AGING)
        deadline_ns = MIN(deadline_ns, clock_monotonic_ns() + SPARE_RENEWAL_NS);
    struct s3_keys keys;
    bool fetched = keyring->source->fetch(keyring->location, &keys, deadline_ns, err);

    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&keyring->lock);
    keyring->renew_ns = now_ns + RENEW_PAUSE_NS;
    if (fetched) {
        *out = keyring->keys = keys;
        keyring->usable = true;
        if (!keys.expires_ns)
            keyring->renew_ns = now_ns + REREAD_NS;
        else if (keys.expires_ns > keyring->renew_ns + RENEW_AHEAD_NS)
            keyring->renew_ns = keys.expires_ns - RENEW_AHEAD_NS;
    }
    pthread_mutex_unlock(&keyring->lock);
    return fetched || held == KEYS_AGING || err_wrap(err, "keys from %s", keyring->source->name);
}

bool s3_keyring_get(struct s3_keyring *keyring, struct s3_keys *out, int64_t deadline_ns,
                    struct err *err)
{
    enum freshness held = copy_keys(keyring, out);
    if (held == KEYS_FRESH)
        return true;
    if (held == KEYS_AGING && pthread_mutex_trylock(&keyring->fetching) != 0)
        return true;
    /* By the wall clock, as ThreadSanitizer does not know pthread_mutex_clocklock(). A step of that
     * clock does little harm: the holder's own deadline ends the wait too. */
    int64_t left_ns = MIN(deadline_ns - clock_monotonic_ns(), NS_PER_DAY);
    struct timespec until = timespec_of(clock_now_ns() + left_ns);
    if (held == KEYS_NONE && pthread_mutex_timedlock(&keyring->fetching, &until) != 0)
        return err_set(err, ERR_TIMEOUT, "no keys from %s in time", keyring->source->name);
    bool ok = renew(keyring, out, deadline_ns, err);
    pthread_mutex_unlock(&keyring->fetching);
    return ok;
}

void s3_keyring_doubt(struct s3_keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    keyring->renew_ns = 0;
    pthread_mutex_unlock(&keyring->lock);
}
