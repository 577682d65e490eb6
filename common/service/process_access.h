/* process_access.h: the flags that say who may call a process, and the guard that they make. */
#pragma once

#include "common/base/flags.h"
#include "common/net/guard.h"

struct process;

struct access_flags {
    const char *tokens_file;
    const char *metrics_listen;
    const char *cert_file;
    const char *key_file;
    const char *client_ca_file;
    bool allow_plain;
    struct flag_list allowed_hosts;
    struct flag_list trusted_proxies;
    const char *user_header;
    const char *role_header;
    const char *tenants_header;
    const char *proxy_role;
    struct flag_list proxy_tenants;
    const char *cluster_secret_file;
    const char *cluster_auth;
};

struct process_access {
    struct access_flags flags;
    struct access_guard guard;
    char metrics_address[ADDRESS_TEXT_BYTES]; /* Each is empty without such a listener. */
    char own_address[ADDRESS_TEXT_BYTES];
    char own_token[TOKEN_TEXT_BYTES];
};

/* In this order. The first is for when the process's needs are known. */
struct flag_set process_access_flags(struct process *process);

/* Reads the files, and sets the context's guard. */
bool process_access_setup(struct process *process, struct err *err) MUST_USE;

/* Once the services have started: adds /routes and the metrics listener, and posts the guard. */
bool process_access_finish(struct process *process, struct err *err) MUST_USE;

/* Warns of what is left open to the network. */
void process_access_report(const struct process *process);

/* Takes up files that have changed. Several times a second. */
void process_access_refresh(struct process *process);

/* After the server and the peers are gone. */
void process_access_free(struct process *process);
