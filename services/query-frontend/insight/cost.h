/* cost.h: the settings of GetCost, whose handler is in cost.c. docs/cost.md has the use. */
#pragma once

#include "common/base/flags.h"

struct cost_config {
    double core_hour;
    double gib_hour;
    const char *currency;
    const char *own_code;
};

/* Rows for the flags of a config with a `struct cost_config cost`. */
/* clang-format off */
#define COST_FLAGS(config)                                                                         \
    {"price-core-hour", FLAG_DOUBLE(config, cost.core_hour), NULL,                                 \
     "What one busy core costs for an hour.", "PRICE"},                                            \
    {"price-gib-hour", FLAG_DOUBLE(config, cost.gib_hour), NULL,                                   \
     "What one GiB of live heap costs for an hour.", "PRICE"},                                     \
    {"currency", FLAG_STRING(config, cost.currency), NULL,                                         \
     "What those prices are in. It is only shown.", "NAME"},                                       \
    {"own-code", FLAG_STRING(config, cost.own_code), NULL,                                         \
     "The functions or files that are your own code, where the guess is wrong.", "REGEX"}
/* clang-format on */

bool cost_check_config(const struct cost_config *config, struct err *err) MUST_USE;
