/* version.h: which build this is. */
#pragma once

/* The release, such as "0.1.0". */
const char *version_number(void);

/* The abbreviated Git commit, or "unknown" outside a clone. */
const char *version_commit(void);
