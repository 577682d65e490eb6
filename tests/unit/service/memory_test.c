#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cgroup.h"
#include "common/service/memory.h"

#include <cmocka.h>

static char root[64];

static int set_up(void **state)
{
    return !mkdtemp(strcpy(root, "/tmp/flarestack-cgroup-XXXXXX"));
}

static int remove_entry(const char *path, const struct stat *stat, int kind, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static void version_2_takes_the_lowest_limit_of_the_ancestors(void **state)
{
    assert_int_equal(cgroup_limits(root).memory_bytes, 0);
    put("proc/self/cgroup", "0::/pods/pod/app\n");
    put("sys/fs/cgroup/pods/memory.max", "9000\n");
    put("sys/fs/cgroup/pods/pod/memory.max", "5000\n");
    put("sys/fs/cgroup/pods/pod/app/memory.max", "max\n");
    put("sys/fs/cgroup/pods/pod/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pods/pod/app/cpu.max", "150000 100000\n");
    assert_int_equal(cgroup_limits(root).memory_bytes, 5000);
    assert_int_equal(cgroup_limits(root).cpus, 2);
}

static void version_1_in_a_container_sees_its_group_as_the_root(void **state)
{
    put("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_limits(root).memory_bytes, 0);
    assert_int_equal(cgroup_limits(root).cpus, 1);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
    assert_int_equal(cgroup_limits(root).memory_bytes, 4096);
}

static size_t limit_of(const char *text, size_t cgroup_bytes)
{
    struct memory_plan plan;
    struct err err;
    if (!memory_plan(text, cgroup_bytes, 128 * MIB, &plan, &err))
        return 0;
    assert_true(plan.services_bytes + plan.connections_bytes < plan.limit_bytes - 20 * MIB);
    return plan.limit_bytes;
}

static void the_limit_follows_the_cgroup_unless_it_is_given(void **state)
{
    assert_int_equal(limit_of("auto", 0), GIB);
    assert_int_equal(limit_of("auto", 500 * MIB), 400 * MIB);
    assert_int_equal(limit_of("auto", 128 * MIB), 128 * MIB);
    assert_int_equal(limit_of("2GiB", 500 * MIB), 2 * GIB);
    assert_int_equal(limit_of("512", 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_takes_the_lowest_limit_of_the_ancestors, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(version_1_in_a_container_sees_its_group_as_the_root, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_limit_follows_the_cgroup_unless_it_is_given, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
