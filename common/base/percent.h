/* percent.h: shares as people write them. */
#pragma once

#include "common/base/err.h"

/* "2%" or "2" gives 0.02. It must be above 0 and at most 10000%. Fails with ERR_INVALID. */
bool percent_parse(const char *text, double *share, struct err *err) MUST_USE;
