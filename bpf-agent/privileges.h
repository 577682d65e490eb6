/* privileges.h: the agent's capabilities. They belong to a thread, so change them before any other
 * thread starts. */
#pragma once

#include <linux/capability.h>

#include "common/base/err.h"

struct sampler;

/* Whether a CAP_ is in effect. */
bool privileges_has(unsigned capability);

/* Raises the limits on open files and locked memory, as far as it may. */
void privileges_raise_limits(void);

/* Once the programs are loaded and attached: keeps only what reading other processes takes, and
 * CAP_BPF where the kernel wants it for writing to a map. Nothing can be regained. */
bool privileges_drop(const struct sampler *sampler, struct err *err) MUST_USE;

bool privileges_drop_all(void) MUST_USE;
