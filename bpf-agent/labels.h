/* labels.h: the labels of a process's profiles. docs/agent.md lists them. No I/O. */
#pragma once

#include <jansson.h>

#include "bpf-agent/placement.h"
#include "common/profile/relabel.h"

/* Texts may be any bytes, and NULL is empty. */
struct label_facts {
    uint32_t pid;
    uint32_t parent_pid;
    bool kernel_thread;
    const char *name;
    const char *executable;
    const char *command_line;
    const char *environment; /* NAME=VALUE lines. */
    const char *build_id;    /* Of the executable. */
    const char *runtime;
    const char *node;
    struct placement placement;
    const json_t *pod; /* NULL if there is none, or it is not known. */
};

/* Cuts the text of /proc/PID/environ down, in place, to lines for the variables that name a
 * service. The others may be secrets, and are not kept. */
struct bytes labels_filter_environment(uint8_t *text, size_t size);

struct process_labels {
    bool kept;
    struct labels labels;
    struct bytes tenant; /* Empty unless the rules set one. It has not been checked. */
};

/* Works out the default labels, sets `fixed` over them, and applies the rules. The result lives in
 * `arena`, and borrows only from `fixed` and the rules. Fails as relabel_apply() does. */
bool labels_of_process(struct arena *arena, const struct label_facts *facts, struct labels fixed,
                       struct relabel_rules rules, struct process_labels *out, struct err *err)
    MUST_USE;
