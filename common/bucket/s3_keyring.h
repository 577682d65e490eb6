/* s3_keyring.h: the keys in use, renewed before they expire. Any thread may call. */
#pragma once

#include <pthread.h>

#include "common/bucket/s3_keys.h"

struct s3_keyring {
    const struct s3_location *location;
    const struct s3_key_source *source;
    pthread_mutex_t fetching; /* Held by the one thread that asks the source. */
    pthread_mutex_t lock;     /* For what follows. */
    struct s3_keys keys;
    int64_t renew_ns;
    bool usable;
};

/* Chooses the source and makes no request. `location` outlives the keyring. */
bool s3_keyring_init(struct s3_keyring *keyring, const struct s3_location *location,
                     struct err *err) MUST_USE;

/* While a renewal runs or fails, keys that have not expired stay in use. */
bool s3_keyring_get(struct s3_keyring *keyring, struct s3_keys *out, int64_t deadline_ns,
                    struct err *err) MUST_USE;

/* The store has refused the keys: the next call asks the source again. */
void s3_keyring_doubt(struct s3_keyring *keyring);
