/* The native methods of Cases.java and Calls.java. The little that they need of jni.h is here, so
 * that this file can be checked without a JDK. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "tests/agent/work.h"

/* Places in the table of JNI's functions. */
#define GET_STATIC_METHOD_ID 113
#define CALL_STATIC_VOID_METHOD 141

typedef void (*const *const jni)(void);

int Java_Calls_n_1native(jni *env, void *class, int x);
void Java_Cases_callBack(jni *env, void *class, double seconds);
void Java_Cases_burnNatively(jni *env, void *class, double seconds);
void Java_Cases_claimVersion(jni *env, void *class, int version);
void Java_Cases_awaitAndCallStub(jni *env, void *class, double seconds);

int Java_Calls_n_1native(jni *env, void *class, int x)
{
    return x + 1;
}

void Java_Cases_callBack(jni *env, void *class, double seconds)
{
    void *(*find)(jni *, void *, const char *, const char *) =
        (typeof(find))(*env)[GET_STATIC_METHOD_ID];
    void (*call)(jni *, void *, void *, ...) = (typeof(call))(*env)[CALL_STATIC_VOID_METHOD];
    call(env, class, find(env, class, "calledBack", "(D)V"), seconds);
    NO_TAIL_CALL();
}

KEPT static void burn_in_c(double seconds)
{
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        spin(1000000);
}

void Java_Cases_burnNatively(jni *env, void *class, double seconds)
{
    burn_in_c(seconds);
    NO_TAIL_CALL();
}

static void *variable_of_vm(const char *name)
{
    struct entry {
        const char *type, *field, *field_type;
        uint64_t is_static, offset;
        void *address;
    } **table = dlsym(RTLD_DEFAULT, "gHotSpotVMStructs");
    const struct entry *entry = *table;
    while (entry->type && strcmp(entry->field, name) != 0)
        entry++;
    return entry->address;
}

/* Makes the VM's own tables say that it is of another version. */
void Java_Cases_claimVersion(jni *env, void *class, int version)
{
    *(int *)variable_of_vm("_vm_major_version") = version;
}

static void *copy_in_stub(void *seconds)
{
    static uint64_t words[2][1 << 16];
    void *stub = *(void **)variable_of_vm("_jlong_disjoint_arraycopy");
    for (double end = cpu_seconds() + *(double *)seconds; cpu_seconds() < end;) {
        void *from = words[0], *to = words[1];
        size_t count = 1 << 16;
        __asm__ volatile("mov $1, %%r15; call *%3"
                         : "+D"(from), "+S"(to), "+d"(count)
                         : "b"(stub)
                         : "rax", "rcx", "r8", "r9", "r10", "r11", "r15", "xmm0", "xmm1", "xmm2",
                           "xmm3", "memory", "cc");
    }
    return NULL;
}

/* Waits as Work.await() does. The first code that then runs is one of the VM's stubs, called as
 * the VM calls them while it starts: with no JavaThread in R15. */
void Java_Cases_awaitAndCallStub(jni *env, void *class, double seconds)
{
    char byte;
    pthread_t thread;
    if (write(1, "waiting\n", 8) == 8 && read(0, &byte, 1) == 0 &&
        pthread_create(&thread, NULL, copy_in_stub, &seconds) == 0)
        pthread_join(thread, NULL);
}
