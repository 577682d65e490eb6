#include "bpf-agent/runtimes/hotspot/code.h"

#include "common/base/clock.h"

#define MAX_HOPS 2048
#define MAX_FRAME_WORDS (1 << 17)
#define MAX_POINTS (1 << 20)
#define MAX_STUBS 2048
#define MAX_CODELETS 1024
#define MAX_NAME_BYTES 96
#define BEFORE_BYTES 64
#define AFTER_BYTES 32
#define ADAPTER_BYTES 512
/* The interpreter's entries link their frame within this many bytes. */
#define ENTRY_SEARCH_BYTES 1024

#define ADAPTERS "I2C/C2I adapters"
#define LINK_FRAME "\x55\x48\x8b\xec" /* push rbp; mov rbp, rsp */

struct blob_key {
    uint64_t serial;
    uint64_t address;
    uint64_t mark;
};

struct stub {
    uint64_t start;
    uint64_t end;
    const char *name;
};

struct blob {
    struct blob_key key;
    int64_t read_ns;
    uint64_t code;
    uint64_t end;
    uint64_t complete; /* Where its frame is, or 0. */
    uint32_t frame_bytes;
    uint32_t original_ip_at;

    /* Of a compiled method. Its points are the addresses at which it has scopes, in order. */
    uint64_t method;
    struct hotspot_scope root;
    uint64_t entry, points, point_count, scopes, metadata, deoptimizers[2];
    uint64_t jumps, jumps_end; /* Through these it calls interpreted methods. */

    /* Of other code. One blob may hold many stubs. */
    const char *name;
    uint64_t newest_stub;
    VEC(struct stub) stubs;
};

/* Of a site or a scope. */
struct inner_key {
    const struct blob *blob;
    uint64_t place;
};

/* What holds the address now. */
static bool find_key(struct hotspot_vm *vm, uint64_t address, struct blob_key *out)
{
    const struct hotspot_plan *plan = &vm->layout.plan;
    struct hotspot_memory *m = vm->memory;
    const struct hotspot_heap *heap = NULL;
    for (size_t i = 0; i < HOTSPOT_MAX_HEAPS; i++)
        if (address - plan->heaps[i].start < plan->heaps[i].size_bytes)
            heap = &plan->heaps[i];
    if (!heap)
        return false;
    uint64_t segment = (address - heap->start) >> plan->segment_shift;
    for (uint64_t back, hops = 0; (back = hotspot_number(m, heap->map + segment, 1)); hops++) {
        if (back == HOTSPOT_FREE_SEGMENT || back > segment || hops == MAX_HOPS)
            return false;
        segment -= back;
    }
    uint64_t block = heap->start + (segment << plan->segment_shift);
    uint64_t blob = block + plan->block_bytes;
    bool is_compiled = hotspot_number(m, blob + plan->blob_header_size, 2) == plan->compiled_bytes;
    *out =
        (struct blob_key){vm->serial, blob,
                          is_compiled ? hotspot_number(m, blob + plan->compiled_id, 4)
                                      : hotspot_stub_mark(hotspot_word(m, blob + plan->blob_name))};
    return hotspot_number(m, block + vm->layout.block_used, 1) && !m->failed;
}

/* Whether all that has been read of it can be believed. The VM frees a method's code, or clears
 * its field, before it frees the classes that the code refers to. */
static bool is_still_there(struct hotspot_vm *vm, const struct blob *blob, uint64_t address)
{
    struct blob_key key;
    if (vm->memory->failed)
        return false;
    hotspot_memory_begin(vm->memory);
    return find_key(vm, address, &key) && memcmp(&key, &blob->key, sizeof key) == 0 &&
           (!blob->method ||
            hotspot_word(vm->memory, key.address + vm->layout.compiled_method) == blob->method);
}

static uint64_t plus_int(struct hotspot_memory *m, uint64_t base, uint64_t offset_at)
{
    return base + (uint64_t)(int64_t)hotspot_int(m, offset_at);
}

static bool read_compiled(struct hotspot_vm *vm, struct blob *blob)
{
    const struct hotspot_layout *l = &vm->layout;
    struct hotspot_memory *m = vm->memory;
    uint64_t at = blob->key.address, points_end;
    if (l->version >= 25) {
        uint64_t tables = hotspot_word(m, at + l->compiled_immutable_data);
        blob->entry = blob->code + hotspot_number(m, at + l->compiled_entry, 2);
        blob->points = plus_int(m, tables, at + l->compiled_points);
        blob->scopes = points_end = plus_int(m, tables, at + l->compiled_scopes);
        blob->metadata =
            plus_int(m, hotspot_word(m, at + l->blob_mutable_data), at + l->blob_relocation_size);
        blob->deoptimizers[0] = plus_int(m, at, at + l->compiled_deoptimizer);
        blob->deoptimizers[1] = plus_int(m, at, at + l->compiled_handle_deoptimizer);
    } else {
        blob->entry = hotspot_word(m, at + l->compiled_entry);
        blob->points = plus_int(m, at, at + l->compiled_points);
        points_end = plus_int(m, at, at + l->compiled_points_end);
        blob->scopes = hotspot_word(m, at + l->compiled_scopes);
        blob->metadata = plus_int(m, at, at + l->compiled_metadata);
        blob->deoptimizers[0] = hotspot_word(m, at + l->compiled_deoptimizer);
        blob->deoptimizers[1] = hotspot_word(m, at + l->compiled_handle_deoptimizer);
    }
    blob->point_count = (points_end - blob->points) / l->point_bytes;
    blob->jumps = plus_int(m, at, at + l->compiled_stubs);
    blob->jumps_end = plus_int(m, at, at + l->compiled_stubs_end);
    blob->original_ip_at = hotspot_number(m, at + l->compiled_original_ip, 4);
    blob->method = hotspot_word(m, at + l->compiled_method);
    blob->root.method = hotspot_current_method(vm, blob->method);
    return blob->method && blob->root.method && blob->point_count <= MAX_POINTS;
}

static const char *read_name(struct hotspot_vm *vm, uint64_t address)
{
    uint8_t space[MAX_NAME_BYTES];
    struct bytes name = hotspot_text(vm->memory, address, space, sizeof space);
    return name.size ? arena_string(&vm->cache->arena, name) : NULL;
}

static struct blob *load_blob(struct hotspot_vm *vm, struct blob_key key, uint64_t address)
{
    const struct hotspot_layout *l = &vm->layout;
    struct hotspot_memory *m = vm->memory;
    uint64_t at = key.address;
    struct blob blob = {key, clock_monotonic_ns(), .end = plus_int(m, at, at + l->blob_size)};
    blob.code =
        l->version >= 25 ? plus_int(m, at, at + l->blob_code) : hotspot_word(m, at + l->blob_code);
    int16_t complete = (int16_t)hotspot_number(m, at + l->blob_frame_complete, 2);
    blob.complete = complete < 0 ? 0 : blob.code + (uint64_t)complete;
    int32_t words = hotspot_int(m, at + l->blob_frame_words);
    blob.frame_bytes = words >= 2 && words <= MAX_FRAME_WORDS ? 8 * (uint32_t)words : 0;
    bool is_read =
        key.mark == hotspot_stub_mark(key.mark)
            ? (blob.name = read_name(vm, hotspot_word(m, at + l->plan.blob_name))) != NULL
            : read_compiled(vm, &blob);
    return is_read && is_still_there(vm, &blob, address)
               ? hotspot_cache_add(&vm->cache->blobs, INTERN_KEY(key), &blob, sizeof blob)
               : NULL;
}

static struct blob *sampled_blob(struct hotspot_vm *vm, uint64_t address)
{
    const struct hotspot_witness *witness = hotspot_code_witness(vm, address);
    struct blob_key key;
    hotspot_memory_begin(vm->memory);
    if (witness)
        key = (struct blob_key){vm->serial, address - witness->blob_distance, witness->blob_mark};
    else if (!find_key(vm, address, &key))
        return NULL;
    struct blob *blob =
        hotspot_cache_find(&vm->cache->blobs, INTERN_KEY(key)) ?: load_blob(vm, key, address);
    /* What was there both before the sample and after it was there between. */
    return blob && (witness || blob->read_ns < vm->sample_ns) && address >= blob->code &&
                   address < blob->end
               ? blob
               : NULL;
}

static const struct hotspot_scope *scope_at(struct hotspot_vm *vm, const struct blob *blob,
                                            uint32_t offset)
{
    struct hotspot_table *table = &vm->cache->scopes;
    struct hotspot_scope unknown[HOTSPOT_MAX_INLINED];
    struct inner_key keys[HOTSPOT_MAX_INLINED];
    const struct hotspot_scope *known = NULL;
    size_t count = 0;
    for (; offset; count++) {
        if (count == HOTSPOT_MAX_INLINED)
            return NULL;
        keys[count] = (struct inner_key){blob, offset};
        if ((known = hotspot_cache_find(table, INTERN_KEY(keys[count]))))
            break;
        uint8_t space[HOTSPOT_SCOPE_BYTES];
        struct hotspot_raw_scope raw;
        hotspot_copy(vm->memory, blob->scopes + offset, space, sizeof space);
        if (!hotspot_decode_scope((struct bytes){space, sizeof space}, vm->layout.version, &raw))
            return NULL;
        uint64_t address = hotspot_word(vm->memory, blob->metadata + 8 * (raw.method - 1ull));
        const struct hotspot_method *method =
            address == blob->method ? blob->root.method : hotspot_current_method(vm, address);
        if (!method || !hotspot_may_work(vm, method->lines.size))
            return NULL;
        unknown[count] = (struct hotspot_scope){
            method, .line = hotspot_line(method->lines, vm->layout.version, raw.bytecode)};
        offset = raw.caller;
    }
    while (count--) {
        unknown[count].caller = known;
        unknown[count].depth = known ? known->depth + 1 : 0;
        if (unknown[count].depth == HOTSPOT_MAX_INLINED)
            return NULL;
        known = hotspot_cache_add(table, INTERN_KEY(keys[count]), &unknown[count], sizeof *known);
        if (!known)
            return NULL;
    }
    return known;
}

/* What follows a loop's poll, up to the jump back, runs as often as the loop and not as the code
 * after it. */
static bool is_in_loop_tail(struct hotspot_vm *vm, uint64_t poll, uint64_t address)
{
    uint8_t tail[HOTSPOT_LOOP_TAIL_BYTES];
    if (address - poll >= sizeof tail)
        return false;
    hotspot_copy(vm->memory, poll, tail, sizeof tail);
    return address - poll < hotspot_loop_tail_bytes((struct bytes){tail, sizeof tail});
}

/* The scope of the first point at or after the address, or 0. Calls and safepoints have points.
 * Other instructions count towards the next of those, unless the VM was told to record more. */
static uint32_t find_point(struct hotspot_vm *vm, const struct blob *blob, uint64_t address,
                           bool interrupted, bool *is_exact)
{
    const struct hotspot_layout *l = &vm->layout;
    int64_t wanted = (int64_t)(address - blob->code);
    uint64_t low = 0, high = blob->point_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (hotspot_int(vm->memory, blob->points + middle * l->point_bytes + l->point_offset) <
            wanted)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t point = blob->points + low * l->point_bytes;
    if (low == blob->point_count)
        return 0;
    *is_exact = hotspot_int(vm->memory, point + l->point_offset) == wanted;
    uint64_t previous = point - l->point_bytes;
    if (interrupted && !*is_exact && low &&
        is_in_loop_tail(vm, plus_int(vm->memory, blob->code, previous + l->point_offset), address))
        point = previous;
    return hotspot_number(vm->memory, point + l->point_scope, 4);
}

static enum hotspot_shape prologue_shape(const struct blob *blob, struct hotspot_instructions code,
                                         uint64_t entered_bytes)
{
    size_t earlier = code.before.size - MIN(code.before.size, entered_bytes);
    code.before = bytes_slice(code.before, earlier, SIZE_MAX);
    return hotspot_prologue_shape(code, blob->frame_bytes);
}

static bool describe_compiled(struct hotspot_vm *vm, const struct blob *blob, uint64_t address,
                              bool interrupted, struct hotspot_instructions code,
                              struct hotspot_site *site)
{
    enum hotspot_shape shape = SHAPE_UNKNOWN;
    if (!blob->frame_bytes || address < blob->entry) {
        shape = SHAPE_BARE;
    } else if (interrupted && address < blob->complete) {
        shape = prologue_shape(blob, code, address - blob->entry);
    } else if (interrupted) {
        shape = hotspot_epilogue_shape(code);
    }
    site->shape = shape ?: SHAPE_WHOLE;
    site->deoptimized = address == blob->deoptimizers[0] || address == blob->deoptimizers[1];
    bool has_point = false;
    uint32_t offset =
        shape || site->deoptimized ? 0 : find_point(vm, blob, address, interrupted, &has_point);
    site->is_exact = !interrupted && (has_point || site->deoptimized);
    site->is_return |= site->is_exact;
    if (offset)
        site->scope = scope_at(vm, blob, offset);
    return site->scope != NULL;
}

/* The list is not in the VM's tables, and has had this shape in every version. */
struct listed_stub {
    uint64_t next, group, name, start, end;
};

static void read_stubs(struct hotspot_vm *vm, struct blob *blob)
{
    uint64_t newest = vm->stubs_at ? hotspot_word(vm->memory, vm->stubs_at) : 0;
    struct listed_stub listed = {.next = newest};
    for (size_t i = 0; i < MAX_STUBS && listed.next && listed.next != blob->newest_stub; i++) {
        hotspot_copy(vm->memory, listed.next, &listed, sizeof listed);
        if (listed.start < blob->code || listed.start >= listed.end || listed.end > blob->end ||
            blob->stubs.count == MAX_STUBS)
            continue;
        struct stub stub = {listed.start, listed.end, read_name(vm, listed.name)};
        if (stub.name && !VEC_PUSH(&vm->cache->arena, &blob->stubs, stub))
            return;
    }
    if (!vm->memory->failed)
        blob->newest_stub = newest;
}

static void describe_stub(struct hotspot_vm *vm, struct blob *blob, uint64_t address,
                          bool interrupted, struct hotspot_instructions code,
                          struct hotspot_site *site)
{
    struct stub stub = {blob->code, blob->end, blob->name};
    if (bytes_has_prefix(bytes_of(blob->name), BYTES("StubRoutines")))
        read_stubs(vm, blob);
    VEC_EACH(each, &blob->stubs)
        if (address >= each->start && address < each->end)
            stub = *each;
    site->name = stub.name;

    uint8_t first[sizeof LINK_FRAME - 1];
    hotspot_copy(vm->memory, stub.start, first, sizeof first);
    bool links = memcmp(first, LINK_FRAME, sizeof first) == 0;
    enum hotspot_shape leaving = interrupted ? hotspot_epilogue_shape(code) : SHAPE_UNKNOWN;
    if (!interrupted && !site->is_return && strstr(blob->name, "continuation")) {
        site->kind = CODE_BARRIER;
        site->shape = SHAPE_LINKED;
        site->is_return = true;
    } else if (site->kind == CODE_ADAPTER && interrupted) {
        uint8_t after[ADAPTER_BYTES];
        size_t size = MIN(sizeof after, blob->end - address);
        hotspot_copy(vm->memory, address, after, size);
        if (hotspot_adapter_has_saved_sp((struct bytes){after, size}))
            site->kind = CODE_LATE_ADAPTER;
    } else if (leaving) {
        site->shape = leaving;
    } else if (address == stub.start || strcmp(blob->name, "vtable chunks") == 0 ||
               strcmp(blob->name, "InlineCacheBuffer") == 0) {
        site->shape = SHAPE_BARE;
    } else if (links) {
        site->shape = address < stub.start + sizeof first ? SHAPE_PUSHED : SHAPE_LINKED;
    } else if (blob->frame_bytes && interrupted && address < blob->complete) {
        site->shape = prologue_shape(blob, code, address - blob->code);
    } else if (blob->frame_bytes && (!interrupted || blob->complete)) {
        site->shape = SHAPE_WHOLE;
    }
}

static struct hotspot_site site_of(const struct blob *blob)
{
    struct hotspot_site site = {.name = blob->name,
                                .frame_bytes = blob->frame_bytes,
                                .original_ip_at = blob->original_ip_at,
                                .kind = CODE_STUB};
    if (blob->method) {
        site.scope = &blob->root;
        site.kind = blob->point_count ? CODE_METHOD : CODE_NATIVE_WRAPPER;
    } else if (strcmp(blob->name, ADAPTERS) == 0) {
        site.kind = CODE_ADAPTER;
    }
    return site;
}

bool hotspot_site(struct hotspot_vm *vm, uint64_t address, bool interrupted,
                  struct hotspot_site *out)
{
    struct blob *blob =
        hotspot_may_work(vm, HOTSPOT_MAX_WITNESSES) ? sampled_blob(vm, address) : NULL;
    if (!blob)
        return false;
    if (interrupted && address >= blob->jumps && address < blob->jumps_end) {
        *out = (struct hotspot_site){.name = ADAPTERS, .kind = CODE_ADAPTER, .shape = SHAPE_BARE};
        return true;
    }
    struct inner_key key = {blob, address << 1 | interrupted};
    const struct hotspot_site *known = hotspot_cache_find(&vm->cache->sites, INTERN_KEY(key));
    if (known) {
        *out = *known;
        return true;
    }

    uint8_t space[BEFORE_BYTES + AFTER_BYTES];
    hotspot_copy(vm->memory, address - BEFORE_BYTES, space, sizeof space);
    struct hotspot_instructions code = {{space, BEFORE_BYTES}, {space + BEFORE_BYTES, AFTER_BYTES}};
    *out = site_of(blob);
    out->is_return = hotspot_ends_in_call(code.before);
    if (!blob->method)
        describe_stub(vm, blob, address, interrupted, code, out);
    if ((!blob->method || describe_compiled(vm, blob, address, interrupted, code, out)) &&
        is_still_there(vm, blob, address)) {
        hotspot_cache_add(&vm->cache->sites, INTERN_KEY(key), out, sizeof *out);
        return true;
    }
    /* The code or the process has gone since. Which method it was is known all the same. */
    *out = site_of(blob);
    out->shape = blob->method && address >= blob->complete ? SHAPE_WHOLE : SHAPE_UNKNOWN;
    out->is_return = true;
    return true;
}

bool hotspot_read_entries(struct hotspot_vm *vm)
{
    const struct hotspot_layout *l = &vm->layout;
    struct hotspot_memory *m = vm->memory;
    hotspot_memory_begin(m);
    vm->entry_count = 0;
    uint64_t at = l->plan.interpreter_start;
    for (size_t i = 0; i < MAX_CODELETS && hotspot_is_interpreter(vm, at) && !m->failed; i++) {
        uint8_t space[ENTRY_SEARCH_BYTES];
        uint64_t size = hotspot_number(m, at + l->codelet_size, 4);
        struct bytes description =
            hotspot_text(m, hotspot_word(m, at + l->codelet_description), space, MAX_NAME_BYTES);
        if (bytes_has_prefix(description, BYTES("method entry")) &&
            vm->entry_count < HOTSPOT_MAX_ENTRIES) {
            struct bytes code = {space, MIN(size, sizeof space)};
            struct bytes link = BYTES("\x50" LINK_FRAME); /* The return address is in AX. */
            hotspot_copy(m, at, space, code.size);
            size_t found = bytes_find(code, link);
            vm->entries[vm->entry_count++] = (struct hotspot_entry){
                at, at + (found == SIZE_MAX ? size : found + link.size), at + size};
        }
        at += size;
    }
    return !m->failed;
}
