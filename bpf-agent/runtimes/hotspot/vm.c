#include "bpf-agent/runtimes/hotspot/vm.h"

void hotspot_cache_clear(struct hotspot_cache *cache)
{
    arena_release(&cache->arena);
    cache->arena.failure = ERR_NONE;
    cache->methods = cache->blobs = cache->sites = cache->scopes =
        (struct hotspot_table){.keys.arena = &cache->arena};
}

void *hotspot_cache_find(const struct hotspot_table *table, struct bytes key)
{
    uint32_t id;
    return intern_find(&table->keys, key, &id) ? table->values.items[id] : NULL;
}

void *hotspot_cache_add(struct hotspot_table *table, struct bytes key, const void *value,
                        size_t size)
{
    struct arena *arena = table->keys.arena;
    void *copy = arena_alloc(arena, size);
    uint32_t id;
    if (!copy || !VEC_RESERVE(arena, &table->values, 1) || !intern_add(&table->keys, key, &id))
        return NULL;
    table->values.count = table->keys.keys.count;
    return table->values.items[id] = memcpy(copy, value, size);
}

/* They are in the order of the stack, so the search begins where the last one ended. */
static const struct hotspot_witness *find(struct hotspot_vm *vm, uint64_t wanted, bool is_method)
{
    for (size_t i = 0, at = vm->witness_at; i < vm->witness_count; i++, at++) {
        at = at < vm->witness_count ? at : 0;
        const struct hotspot_witness *witness = &vm->witnesses[at];
        if (is_method ? witness->method == wanted
                      : witness->address == wanted && witness->blob_distance) {
            vm->witness_at = at;
            return witness;
        }
    }
    return NULL;
}

const struct hotspot_witness *hotspot_code_witness(struct hotspot_vm *vm, uint64_t address)
{
    return find(vm, address, false);
}

const struct hotspot_witness *hotspot_method_witness(struct hotspot_vm *vm, uint64_t method)
{
    return method ? find(vm, method, true) : NULL;
}
