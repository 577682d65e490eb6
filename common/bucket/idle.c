#include "common/bucket/idle.h"

#include <string.h>

#include "common/base/macros.h"

void *idle_take(struct idle *idle)
{
    pthread_mutex_lock(&idle->lock);
    void *handle = idle->count ? idle->waiting[--idle->count].handle : NULL;
    pthread_mutex_unlock(&idle->lock);
    return handle;
}

void idle_keep(struct idle *idle, void *handle, int64_t now_ns, void (*close_handle)(void *handle))
{
    struct idle_handle gone[COUNT_OF(idle->waiting)];
    pthread_mutex_lock(&idle->lock);
    size_t gone_count = idle->count == COUNT_OF(idle->waiting);
    while (gone_count < idle->count && now_ns - idle->waiting[gone_count].since_ns > IDLE_LIFE_NS)
        gone_count++;
    memcpy(gone, idle->waiting, gone_count * sizeof *gone);
    idle->count -= gone_count;
    memmove(idle->waiting, idle->waiting + gone_count, idle->count * sizeof *gone);
    idle->waiting[idle->count++] = (struct idle_handle){handle, now_ns};
    pthread_mutex_unlock(&idle->lock);
    for (size_t i = 0; i < gone_count; i++)
        close_handle(gone[i].handle);
}
