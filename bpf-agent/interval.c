#include "bpf-agent/interval.h"

#include <stdlib.h>

#include "bpf-agent/process_table.h"
#include "common/base/clock.h"
#include "common/formats/measure.h"

struct interval *interval_new(struct budget *budget, size_t limit_bytes, int64_t period_ns)
{
    struct interval *interval = calloc(1, sizeof *interval);
    if (!interval)
        return NULL;
    struct arena *arena = &interval->arena;
    *arena = arena_with_budget(budget, limit_bytes);
    interval->time_ns = clock_now_ns();
    interval->period_ns = period_ns;
    interval->process_keys.arena = interval->binary_pointers.arena = arena;
    interval->places.arena = interval->keys.arena = arena;
    if (batch_init(&interval->batch, arena) && trie_init(&interval->stacks, arena))
        return interval;
    interval_free(interval);
    return NULL;
}

void interval_free(struct interval *interval)
{
    if (!interval)
        return;
    for (size_t i = 0; i < interval->binaries.count; i++)
        binary_drop(interval->binaries.items[i]);
    arena_release(&interval->arena);
    free(interval);
}

struct profile_type interval_type(enum sample_kind kind)
{
    static const char *const ids[SAMPLE_KIND_COUNT] = {
        [SAMPLE_ON_CPU] = TYPE_ID_CPU, [SAMPLE_OFF_CPU] = "off_cpu:off_cpu:nanoseconds::"};
    struct profile_type type = {0};
    struct err err;
    profile_type_parse(bytes_of(ids[kind]), &type, &err);
    return type;
}

bool interval_binary(struct interval *interval, struct binary *binary, uint32_t *id)
{
    if (!VEC_RESERVE(&interval->arena, &interval->binaries, 1) ||
        !intern_add(&interval->binary_pointers, INTERN_KEY(binary), id))
        return false;
    if (*id == interval->binaries.count)
        interval->binaries.items[interval->binaries.count++] = binary_hold(binary);
    return true;
}

static bool copy_text(struct interval *interval, const char **text)
{
    return (*text = arena_string(&interval->arena, bytes_of(*text))) != NULL;
}

static bool describe(struct interval *interval, struct process *process,
                     struct interval_process *out)
{
    if (!interval->by_executable)
        process_table_refresh(process);
    struct interval_process found = {process->facts, process_executable(process),
                                     .provisional = !interval->by_executable && !process->image};
    uint32_t binary;
    if (!copy_text(interval, &found.facts.executable) ||
        !copy_text(interval, &found.facts.cgroups) ||
        !copy_text(interval, &found.facts.command_line) ||
        !copy_text(interval, &found.facts.environment) ||
        (found.executable && !interval_binary(interval, found.executable, &binary)))
        return false;
    *out = found;
    return true;
}

bool interval_process(struct interval *interval, struct process *process, uint32_t *id)
{
    struct bytes key =
        interval->by_executable ? bytes_of(process->facts.executable) : INTERN_KEY(process->serial);
    if (intern_find(&interval->process_keys, key, id)) {
        struct interval_process *known = &interval->processes.items[*id];
        return !known->provisional || !process->image || describe(interval, process, known);
    }
    struct interval_process added;
    return describe(interval, process, &added) &&
           VEC_RESERVE(&interval->arena, &interval->processes, 1) &&
           intern_add(&interval->process_keys, key, id) &&
           VEC_PUSH(&interval->arena, &interval->processes, added);
}

bool interval_add(struct interval *interval, struct interval_key key, const struct place *places,
                  size_t count, int64_t weight_ns)
{
    key.stack = TRIE_ROOT;
    uint32_t id;
    for (size_t i = count; i-- > 0;)
        if (!intern_add(&interval->places, INTERN_KEY(places[i]), &id) ||
            !trie_child(&interval->stacks, key.stack, id, &key.stack))
            return false;
    if (!VEC_RESERVE(&interval->arena, &interval->weights_ns, 1) ||
        !intern_add(&interval->keys, INTERN_KEY(key), &id))
        return false;
    if (id == interval->weights_ns.count)
        interval->weights_ns.items[interval->weights_ns.count++] = 0;
    interval->weights_ns.items[id] += weight_ns;
    return true;
}
