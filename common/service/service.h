/* service.h: the start/stop interface between a service and the process that runs it.
 *
 * services/query-backend/query_backend.h declares `extern const struct service
 * query_backend_service;`, and main.c is:
 *
 *     int main(int argc, char **argv)
 *     {
 *         return service_main(&query_backend_service, argc, argv);
 *     }
 *
 * The process owns the flags, the loop, the listeners, /ready, /metrics and the signals:
 *
 *     start -> serving -> SIGTERM -> drain -> open requests are answered -> stop
 */
#pragma once

#include "common/base/flags.h"
#include "common/net/rpc.h"

struct bucket;
struct access_guard;
struct server;

/* What a service uses. Each brings its flag, and fills its member of the context. */
enum service_needs {
    NEEDS_BUCKET = 1 << 0,
    NEEDS_DATA_DIR = 1 << 1,
    NEEDS_METASTORE = 1 << 2,
    NEEDS_SEGMENT_WRITERS = 1 << 3,
    NEEDS_QUERY_BACKENDS = 1 << 4,
    NEEDS_TENANTS = 1 << 5, /* --multitenancy, --path-prefix */
    NEEDS_RETENTION = 1 << 6,
    NEEDS_OVERRIDES = 1 << 7,
};

/* It and all that it points at stay valid until `stop` has returned. */
struct service_context {
    const void *config; /* The service's own flags, parsed. */

    /* Its share of --memory-limit is budget->limit_bytes: at least 8 MiB, except for the
     * metastore under `serve`, which may get 4 MiB. Mounts, arenas and caches draw on it. */
    struct budget *budget;

    struct loop *loop;
    struct router *router;
    struct server *server; /* For service_listen(). */
    bool in_process;       /* Under `serve`, beside the other five. */
    const char *listen;    /* The main listener's "host:port", as bound. */

    struct bucket *bucket;
    const char *bucket_url;
    const char *data_dir; /* It exists. Under `serve` it is shared: keep to a subdirectory. */
    struct peers *metastore;
    struct peers *segment_writers;
    struct peers *query_backends;
    bool multitenancy;
    const char *path_prefix;          /* NULL if there is none. */
    int64_t retention_ns;             /* 0 is for ever. */
    const char *overrides_file;       /* NULL if there is none. */
    const struct access_guard *guard; /* Who may call, and the process's TLS. */
};

struct service {
    const char *name; /* "query-backend" */
    const char *summary;
    const char *listen; /* The default of --listen when it runs alone. */
    unsigned needs;

    const struct flag *flags;
    size_t flag_count;
    size_t config_size;
    /* How many flags, at the table's end, make sense only when it runs alone. `serve` does not
     * offer them and leaves their members zero. */
    size_t standalone_flag_count;

    /* Optional. Sees its parsed flags before anything is set up. Alone, it may change *listen,
     * which is `listen` above unless --listen was given, and returns -1 to go on or else the exit
     * status. Under `serve`, `listen` is NULL, and anything but -1 leaves the service out. */
    int (*prepare)(void *config, const char **listen);

    /* Makes pools, mounts routes and sets *state. It runs on the main thread with the loop
     * already going, and must not wait for other processes: `ready` is for that. Under `serve`,
     * the services that it needs have started. If it fails, the process exits. */
    bool (*start)(const struct service_context *context, void **state, struct err *err);

    /* Optional. Whether it can do its job now, and if not, why. On the loop's thread. */
    bool (*ready)(void *state, struct err *why);

    /* Optional. Brings gauges up to date before /metrics is written. On the loop's thread. */
    void (*collect)(void *state);

    /* Optional. The process is about to stop: hurry what requests wait for, and start no
     * background work. Requests may still arrive. Must not block. */
    void (*drain)(void *state);

    /* Every request to its routes has been answered and no more will come. Ends its threads,
     * timers and calls, and frees the state. Under `serve`, those it needs are still running. */
    void (*stop)(void *state);

    /* Optional. SIGHUP came. On the main thread. */
    void (*reload)(void *state);
};

/* From `start`: serves the public routes on one more "host:port". */
bool service_listen(const struct service_context *context, const char *address, struct err *err)
    MUST_USE;

/* From `start`, under `serve`: where a client inside this process can write, whatever tokens and
 * certificates others need. *token is NULL if it needs none. */
bool service_own_address(const struct service_context *context, const char **address,
                         const char **token, struct err *err) MUST_USE;

/* Runs one service until SIGTERM or SIGINT, and returns the exit status. */
int service_main(const struct service *service, int argc, char **argv);

struct service_share {
    const struct service *service;
    unsigned weight; /* Memory is split in proportion. */
};

/* Runs several in one process, starting them in order and stopping them in reverse. `program`
 * gives the name and the words of --help; `argv` holds the arguments alone. */
int service_run_together(const struct flag_program *program, const struct service_share *shares,
                         size_t count, int argc, char **argv);
