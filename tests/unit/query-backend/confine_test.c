#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "services/query-backend/confine.h"

#include <cmocka.h>

#define MEMORY_BYTES (16 * MIB)

/* Runs `attempt` in a confined child that has a file as its input, and gives its wait status. */
static int in_confinement(bool (*attempt)(void))
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct err err;
        int input = memfd_create("input", 0);
        bool ready = write(input, "ELF", 3) == 3 && dup2(input, STDIN_FILENO) == STDIN_FILENO &&
                     dup2(input, 9) == 9 && confine(MEMORY_BYTES, 1, &err);
        syscall(SYS_exit_group, !ready ? 2 : !attempt());
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static bool can_map(size_t size, int protection)
{
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool read_and_allocate(void)
{
    char text[3];
    return pread(STDIN_FILENO, text, 3, 0) == 3 && memcmp(text, "ELF", 3) == 0 &&
           can_map(MEMORY_BYTES / 2, PROT_READ | PROT_WRITE) &&
           !can_map(MEMORY_BYTES, PROT_READ | PROT_WRITE);
}

static void it_reads_its_input_within_its_memory(void **state)
{
    assert_int_equal(in_confinement(read_and_allocate), 0);
}

static bool denied(long result)
{
    return result == -1 && errno == EPERM;
}

static bool try_the_rest(void)
{
    char byte;
    return denied(open("/proc/self/statm", O_RDONLY)) && denied(stat(".", &(struct stat){0})) &&
           denied(socket(AF_UNIX, SOCK_STREAM, 0)) &&
           denied(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) &&
           denied(syscall(SYS_execve, "", NULL, NULL)) && denied(kill(0, 0)) &&
           denied(write(STDIN_FILENO, "x", 1)) && denied(pread(9, &byte, 1, 0)) &&
           denied(setrlimit(RLIMIT_CORE, &(struct rlimit){0})) &&
           !can_map(1, PROT_READ | PROT_EXEC) &&
           mmap(NULL, 1, PROT_READ, MAP_SHARED, 9, 0) == MAP_FAILED;
}

static void it_has_no_files_network_or_processes(void **state)
{
    assert_int_equal(in_confinement(try_the_rest), 0);
}

static bool spin(void)
{
    for (volatile bool going = true; going;)
        continue;
    return true;
}

static void it_is_killed_once_its_time_is_used(void **state)
{
    int status = in_confinement(spin);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_reads_its_input_within_its_memory),
        cmocka_unit_test(it_has_no_files_network_or_processes),
        cmocka_unit_test(it_is_killed_once_its_time_is_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
