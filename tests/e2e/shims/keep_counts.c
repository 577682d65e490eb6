/* Linked into the programs of `make coverage`. Tests end servers with SIGKILL, which would lose
 * their counts, so the harness sends SIGRTMAX first. The kernel gives it to the main thread, which
 * in a server does nothing but wait. */
#include <signal.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libgcov's.
void __gcov_dump(void);

static void write_counts_and_die(int number)
{
    __gcov_dump(); // NOLINT(bugprone-signal-handler,cert-sig30-c)
    raise(SIGKILL);
}

__attribute__((constructor)) static void install(void)
{
    signal(SIGRTMAX, write_counts_and_die);
}
