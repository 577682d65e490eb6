/* The native methods of Cases.java and Calls.java. The little that they need of jni.h is here, so
 * that this file can be checked without a JDK. */
#include <dlfcn.h>
#include <string.h>

#include "tests/agent/work.h"

/* Places in the table of JNI's functions. */
#define GET_STATIC_METHOD_ID 113
#define CALL_STATIC_VOID_METHOD 141

typedef void (*const *const jni)(void);

int Java_Calls_n_1native(jni *env, void *class, int x);
void Java_Cases_callBack(jni *env, void *class, double seconds);
void Java_Cases_burnNatively(jni *env, void *class, double seconds);
void Java_Cases_claimVersion(jni *env, void *class, int version);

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

/* Makes the VM's own tables say that it is of another version. */
void Java_Cases_claimVersion(jni *env, void *class, int version)
{
    struct entry {
        const char *type, *field, *field_type;
        uint64_t is_static, offset;
        int *address;
    } **table = dlsym(RTLD_DEFAULT, "gHotSpotVMStructs");
    for (const struct entry *entry = *table; entry->type; entry++)
        if (strcmp(entry->field, "_vm_major_version") == 0)
            *entry->address = version;
}
