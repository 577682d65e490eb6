#include "bpf-agent/runtimes/perfmap/history.h"

#include <search.h>
#include <stdlib.h>

#include "common/base/hash.h"

/* With its node in the tree, and what malloc adds to both. */
#define FUNCTION_BYTES (sizeof(struct history_function) + 40)

uint32_t history_hash(struct bytes name)
{
    return (uint32_t)hash_bytes(name, 0);
}

/* Those in the tree never overlap, so this orders them, and finds one that overlaps a key. */
static int compare(const void *left, const void *right)
{
    const struct history_function *a = left, *b = right;
    return (a->start >= b->start + b->size_bytes) - (b->start >= a->start + a->size_bytes);
}

static struct history_function *overlapping(const struct history *history, uint64_t start,
                                            uint32_t size_bytes)
{
    struct history_function key = {start, .size_bytes = size_bytes};
    struct history_function **found = tfind(&key, &history->tree, compare);
    return found ? *found : NULL;
}

static void retire(struct history *history, struct history_function *function, int64_t until_ns)
{
    size_t at = history->replaced_count++ % HISTORY_REPLACED;
    history->replaced[at].function = *function;
    history->replaced[at].until_ns = until_ns;
    tdelete(function, &history->tree, compare);
    free(function);
    history->count--;
    budget_give(history->budget, FUNCTION_BYTES);
}

static bool insert(struct history *history, const struct history_function *function)
{
    struct budget *budget = history->budget;
    if (history->count == HISTORY_MAX_FUNCTIONS || budget_used(budget) > budget->limit_bytes / 2 ||
        !budget_take(budget, FUNCTION_BYTES))
        return false;
    struct history_function *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *function;
    if (copy && tsearch(copy, &history->tree, compare)) {
        history->count++;
        return true;
    }
    free(copy);
    budget_give(budget, FUNCTION_BYTES);
    return false;
}

static bool is_same(const struct history_function *a, const struct history_function *b)
{
    return a->start == b->start && a->size_bytes == b->size_bytes && !a->lines_bytes &&
           !b->lines_bytes && a->name_bytes == b->name_bytes && a->name_hash == b->name_hash;
}

void history_add(struct history *history, const struct listed_code *code, int64_t earliest_ns,
                 int64_t latest_ns)
{
    if (!code->size_bytes || code->size_bytes > UINT32_MAX || code->start > INT64_MAX ||
        code->moved_from > INT64_MAX)
        return;
    struct history_function added = {
        .lines_start = code->start,
        .name_offset = code->name_offset,
        .lines_offset = code->lines.offset,
        .lines_bytes = code->lines.size_bytes,
        .name_hash = history_hash(code->name),
        .name_bytes = (uint32_t)code->name.size,
    };
    struct history_function *old =
        code->moved_from ? overlapping(history, code->moved_from, 1) : NULL;
    if (old && old->start == code->moved_from) {
        added = *old;
        retire(history, old, earliest_ns);
        history->doubt_until_ns = MAX(history->doubt_until_ns, latest_ns);
    }
    added.start = code->start;
    added.size_bytes = (uint32_t)code->size_bytes;
    while ((old = overlapping(history, added.start, added.size_bytes))) {
        if (is_same(old, &added))
            return;
        retire(history, old, earliest_ns);
        history->doubt_until_ns = MAX(history->doubt_until_ns, latest_ns);
    }
    /* It may lie in the rest of a function that was retired or left out a moment ago. */
    added.from_ns = history->doubt_until_ns > earliest_ns ? latest_ns : earliest_ns;
    if (!insert(history, &added))
        history->doubt_until_ns = INT64_MAX;
}

const struct history_function *history_find(const struct history *history, uint64_t address,
                                            int64_t time_ns)
{
    const struct history_function *found =
        address <= INT64_MAX ? overlapping(history, address, 1) : NULL;
    if (found && found->from_ns <= time_ns)
        return found;
    for (size_t i = 0; i < MIN(history->replaced_count, HISTORY_REPLACED); i++) {
        found = &history->replaced[i].function;
        if (address - found->start < found->size_bytes && found->from_ns <= time_ns &&
            time_ns < history->replaced[i].until_ns)
            return found;
    }
    return NULL;
}

void history_clear(struct history *history, int64_t now_ns)
{
    tdestroy(history->tree, free);
    budget_give(history->budget, history->count * FUNCTION_BYTES);
    history->tree = NULL;
    history->count = history->replaced_count = 0;
    history->doubt_until_ns = now_ns;
}
