/* restart.h: replaces this process with a new run of the same command, so that it needs no
 * supervisor. To everything else it looks like a crash and a start. */
#pragma once

/* Leaves a moment for a reply to get out. If the new run cannot begin, the process exits with 1. */
void restart_soon(void);
