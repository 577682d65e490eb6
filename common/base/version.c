#include "common/base/version.h"

/* The Makefile defines these for this file alone, so that a new commit rebuilds nothing else. */
#ifndef FLARESTACK_VERSION
#define FLARESTACK_VERSION "unknown"
#define FLARESTACK_COMMIT "unknown"
#endif

const char *version_number(void)
{
    return FLARESTACK_VERSION;
}

const char *version_commit(void)
{
    return FLARESTACK_COMMIT;
}
