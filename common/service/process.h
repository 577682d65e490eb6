/* process.h: a running server process. Shared by service.c, which runs it, process_setup.c, which
 * gathers what its services need, and process_routes.c, which reports on it. */
#pragma once

#include "common/net/server.h"
#include "common/service/memory.h"
#include "common/service/process_access.h"
#include "common/service/process_flags.h"

#define PROCESS_MAX_SERVICES 8

struct member {
    const struct service *service;
    unsigned weight;
    struct budget budget;
    struct service_context context;
    void *state;
    size_t first_mount;
};

struct process {
    bool together;
    unsigned needs;
    struct arena arena; /* Flags and other strings. */
    struct process_config config;
    struct process_access access;
    struct memory_plan memory;
    struct budget connections_budget;

    char listen[ADDRESS_TEXT_BYTES];
    int lock_fd;                   /* Of the data folder, or -1. */
    struct service_context shared; /* What is the same for every member. */

    struct member members[PROCESS_MAX_SERVICES];
    size_t member_count;
    /* Of a service that runs alone. It asks through peers of its own, so that a failure of its
     * questions does not change which peer gets the real work. */
    struct readiness *readiness;
    struct service_context watched;
    atomic_bool stopping;
};

/* Makes the loop, the listener, and all that the services need. */
bool process_setup(struct process *process, struct err *err) MUST_USE;

/* After the services have stopped. */
void process_teardown(struct process *process);

/* /ready and /metrics. */
bool process_mount_routes(struct process *process, struct err *err) MUST_USE;
