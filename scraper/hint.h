/* hint.h: what to do about the usual ways in which a scrape fails. */
#pragma once

#include <stdint.h>

#include "common/base/err.h"

/* Static text, or NULL. `status` is 0 if there was no answer; `seconds` is what the URL asked for.
 */
const char *hint_for(const struct err *err, int status, const char *profile_name, int64_t seconds);
