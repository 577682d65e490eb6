#include "bpf-agent/runtimes/hotspot/layout.h"

#include <stdio.h>

#define MAX_ENTRIES 8192
#define MAX_NAME_BYTES 48
#define MAX_CODE_BYTES (4 * GIB)

/* The tables describe a field, or with no field the size of a type. */
struct row {
    const char *type;
    const char *field;
    size_t member;
    uint8_t first_version;
    uint8_t last_version;
};

#define IN(member, first, last) offsetof(struct hotspot_layout, member), first, last
#define ALWAYS(member) IN(member, 11, 25)

static const uint8_t versions[] = {11, 17, 21, 25};

static const struct row rows[] = {
    {"Abstract_VM_Version", "_vm_major_version", ALWAYS(version_at)},
    {"Abstract_VM_Version", "_s_vm_release", ALWAYS(release_at)},
    {"StubRoutines", "_call_stub_return_address", ALWAYS(entry_return_at)},
    {"AbstractInterpreter", "_code", ALWAYS(interpreter_at)},
    {"CodeCache", "_heaps", ALWAYS(heaps_at)},

    {"GenericGrowableArray", "_len", IN(array_length, 11, 11)},
    {"GrowableArrayBase", "_len", IN(array_length, 17, 25)},
    {"GrowableArray<int>", "_data", ALWAYS(array_items)},
    {"CodeHeap", "_memory", ALWAYS(heap_memory)},
    {"CodeHeap", "_segmap", ALWAYS(heap_map)},
    {"CodeHeap", "_log2_segment_size", ALWAYS(heap_shift)},
    {"VirtualSpace", "_low_boundary", ALWAYS(space_start)},
    {"VirtualSpace", "_high_boundary", ALWAYS(space_end)},
    {"HeapBlock", NULL, ALWAYS(plan.block_bytes)},
    {"HeapBlock::Header", "_used", ALWAYS(block_used)},
    {"StubQueue", "_stub_buffer", ALWAYS(queue_start)},
    {"StubQueue", "_buffer_limit", ALWAYS(queue_limit)},
    {"StubQueue", "_queue_end", ALWAYS(queue_end)},
    {"InterpreterCodelet", "_size", ALWAYS(codelet_size)},
    {"InterpreterCodelet", "_description", ALWAYS(codelet_description)},

    {"CodeBlob", "_name", ALWAYS(plan.blob_name)},
    {"CodeBlob", "_header_size", ALWAYS(plan.blob_header_size)},
    {"CodeBlob", "_size", ALWAYS(blob_size)},
    {"CodeBlob", "_frame_size", ALWAYS(blob_frame_words)},
    {"CodeBlob", "_frame_complete_offset", ALWAYS(blob_frame_complete)},
    {"nmethod", NULL, ALWAYS(plan.compiled_bytes)},
    {"nmethod", "_compile_id", ALWAYS(plan.compiled_id)},
    {"nmethod", "_scopes_pcs_offset", ALWAYS(compiled_points)},
    {"nmethod", "_stub_offset", ALWAYS(compiled_stubs)},
    {"nmethod", "_exception_offset", ALWAYS(compiled_stubs_end)},
    {"nmethod", "_orig_pc_offset", ALWAYS(compiled_original_ip)},

    /* Up to 21, a compiled method holds all its tables, and many fields are addresses. */
    {"CodeBlob", "_code_begin", IN(blob_code, 11, 21)},
    {"CompiledMethod", "_method", IN(compiled_method, 11, 21)},
    {"CompiledMethod", "_scopes_data_begin", IN(compiled_scopes, 11, 21)},
    {"CompiledMethod", "_deopt_handler_begin", IN(compiled_deoptimizer, 11, 21)},
    {"CompiledMethod", "_deopt_mh_handler_begin", IN(compiled_handle_deoptimizer, 11, 21)},
    {"nmethod", "_verified_entry_point", IN(compiled_entry, 11, 21)},
    {"nmethod", "_metadata_offset", IN(compiled_metadata, 11, 21)},
    {"nmethod", "_dependencies_offset", IN(compiled_points_end, 11, 21)},

    {"CodeBlob", "_code_offset", IN(blob_code, 25, 25)},
    {"CodeBlob", "_mutable_data", IN(blob_mutable_data, 25, 25)},
    {"CodeBlob", "_relocation_size", IN(blob_relocation_size, 25, 25)},
    {"nmethod", "_method", IN(compiled_method, 25, 25)},
    {"nmethod", "_immutable_data", IN(compiled_immutable_data, 25, 25)},
    {"nmethod", "_scopes_data_offset", IN(compiled_scopes, 25, 25)},
    {"nmethod", "_deopt_handler_offset", IN(compiled_deoptimizer, 25, 25)},
    {"nmethod", "_deopt_mh_handler_offset", IN(compiled_handle_deoptimizer, 25, 25)},
    {"nmethod", "_verified_entry_offset", IN(compiled_entry, 25, 25)},

    {"PcDesc", NULL, ALWAYS(point_bytes)},
    {"PcDesc", "_pc_offset", ALWAYS(point_offset)},
    {"PcDesc", "_scope_decode_offset", ALWAYS(point_scope)},

    {"Method", "_constMethod", ALWAYS(plan.method_constants)},
    {"ConstMethod", NULL, ALWAYS(constants_bytes)},
    {"ConstMethod", "_constants", ALWAYS(plan.constants_pool)},
    {"ConstMethod", "_name_index", ALWAYS(plan.constants_name_index)},
    {"ConstMethod", "_constMethod_size", ALWAYS(constants_size)},
    {"ConstMethod", "_code_size", ALWAYS(constants_code_size)},
    {"ConstMethod", "_flags", IN(constants_flags, 11, 17)},
    {"ConstMethod", "_flags._flags", IN(constants_flags, 21, 25)},
    {"ConstantPool", NULL, ALWAYS(plan.pool_bytes)},
    {"ConstantPool", "_pool_holder", ALWAYS(plan.pool_class)},
    {"ConstantPool", "_length", ALWAYS(pool_length)},
    {"InstanceKlass", "_source_file_name_index", IN(file_index, 11, 11)},
    {"ConstantPool", "_source_file_name_index", IN(file_index, 17, 25)},
    {"Klass", "_name", ALWAYS(plan.class_name)},
    {"Symbol", "_refcount", IN(symbol_references, 11, 11)},
    {"Symbol", "_hash_and_refcount", IN(symbol_references, 17, 25)},
    {"Symbol", "_length", ALWAYS(symbol_length)},
    {"Symbol", "_body", ALWAYS(symbol_text)},

    {"JavaThread", "_anchor", ALWAYS(plan.thread_anchor)},
    {"JavaCallWrapper", "_anchor", ALWAYS(wrapper_anchor)},
    {"JavaFrameAnchor", "_last_Java_sp", ALWAYS(anchor_sp)},
    {"JavaFrameAnchor", "_last_Java_pc", ALWAYS(anchor_ip)},
    {"JavaFrameAnchor", "_last_Java_fp", ALWAYS(anchor_bp)},
};

struct reading {
    struct hotspot_memory *memory;
    hotspot_find_symbol *find;
    void *data;
    bool found[COUNT_OF(rows)];
    uint64_t values[COUNT_OF(rows)];
};

static uint64_t exported(struct reading *r, const char *name)
{
    char whole[64];
    snprintf(whole, sizeof whole, "gHotSpotVM%s", name);
    return hotspot_word(r->memory, r->find(r->data, whole));
}

static bool is_wanted(struct bytes type)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (bytes_equal(type, bytes_of(rows[i].type)))
            return true;
    return false;
}

static void note(struct reading *r, struct bytes type, struct bytes field, uint64_t value)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (bytes_equal(type, bytes_of(rows[i].type)) &&
            bytes_equal(field, bytes_of(rows[i].field))) {
            r->found[i] = true;
            r->values[i] = value;
        }
    }
}

static void read_fields(struct reading *r)
{
    struct hotspot_memory *m = r->memory;
    uint64_t entry = exported(r, "Structs"), stride = exported(r, "StructEntryArrayStride");
    uint64_t type_at = exported(r, "StructEntryTypeNameOffset");
    uint64_t field_at = exported(r, "StructEntryFieldNameOffset");
    uint64_t is_static_at = exported(r, "StructEntryIsStaticOffset");
    uint64_t offset_at = exported(r, "StructEntryOffsetOffset");
    uint64_t address_at = exported(r, "StructEntryAddressOffset");
    for (size_t i = 0; i < MAX_ENTRIES && hotspot_word(m, entry + type_at); i++, entry += stride) {
        uint8_t space[2][MAX_NAME_BYTES];
        struct bytes type =
            hotspot_text(m, hotspot_word(m, entry + type_at), space[0], MAX_NAME_BYTES);
        if (!is_wanted(type))
            continue;
        struct bytes field =
            hotspot_text(m, hotspot_word(m, entry + field_at), space[1], MAX_NAME_BYTES);
        bool is_static = hotspot_int(m, entry + is_static_at);
        note(r, type, field, hotspot_word(m, entry + (is_static ? address_at : offset_at)));
    }
}

static void read_sizes(struct reading *r)
{
    struct hotspot_memory *m = r->memory;
    uint64_t entry = exported(r, "Types"), stride = exported(r, "TypeEntryArrayStride");
    uint64_t type_at = exported(r, "TypeEntryTypeNameOffset");
    uint64_t size_at = exported(r, "TypeEntrySizeOffset");
    for (size_t i = 0; i < MAX_ENTRIES && hotspot_word(m, entry + type_at); i++, entry += stride) {
        uint8_t space[MAX_NAME_BYTES];
        struct bytes type = hotspot_text(m, hotspot_word(m, entry + type_at), space, sizeof space);
        note(r, type, BYTES(""), hotspot_word(m, entry + size_at));
    }
}

/* Returns the first row that this version needs and its tables lack, or NULL. */
static const struct row *fill(const struct reading *r, uint64_t version, struct hotspot_layout *out)
{
    const struct row *missing = NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (version < rows[i].first_version || version > rows[i].last_version)
            continue;
        memcpy((uint8_t *)out + rows[i].member, &r->values[i], sizeof r->values[i]);
        if (!r->found[i] && !missing)
            missing = &rows[i];
    }
    return missing;
}

bool hotspot_layout_read(struct hotspot_memory *memory, hotspot_find_symbol *find, void *data,
                         struct hotspot_layout *out, struct err *err)
{
    struct reading r = {memory, find, data};
    hotspot_memory_begin(memory);
    read_fields(&r);
    read_sizes(&r);
    *out = (struct hotspot_layout){0};
    fill(&r, versions[0], out);
    if (!memory->failed && (!out->version_at || !out->release_at))
        return err_set(err, ERR_UNIMPLEMENTED, "this HotSpot's tables do not give its version");

    uint8_t space[MAX_NAME_BYTES];
    struct bytes release =
        hotspot_text(memory, hotspot_word(memory, out->release_at), space, sizeof space);
    uint32_t version = (uint32_t)hotspot_int(memory, out->version_at);
    if (memory->failed || !version)
        return err_set(err, ERR_UNAVAILABLE, "the VM has not started");
    if (version > UINT8_MAX || !memchr(versions, (int)version, sizeof versions))
        return err_set(err, ERR_UNIMPLEMENTED, "HotSpot %u (%.*s) is not 11, 17, 21 or 25", version,
                       BYTES_ARG(release));
    out->version = version;
    const struct row *missing = fill(&r, version, out);
    if (missing)
        return err_set(err, ERR_UNIMPLEMENTED, "the tables of HotSpot %.*s lack %s::%s",
                       BYTES_ARG(release), missing->type, missing->field ?: "sizeof");
    if (out->symbol_references > 6 || !out->point_bytes ||
        out->anchor_sp != offsetof(struct hotspot_anchor, sp) ||
        out->anchor_ip != offsetof(struct hotspot_anchor, ip) ||
        out->anchor_bp != offsetof(struct hotspot_anchor, bp))
        return err_set(err, ERR_UNIMPLEMENTED, "HotSpot %.*s has structures of an unknown shape",
                       BYTES_ARG(release));
    out->plan.symbol_mask = ~((uint64_t)UINT16_MAX << 8 * out->symbol_references);
    return true;
}

static bool locate_heaps(struct hotspot_memory *m, struct hotspot_layout *layout)
{
    struct hotspot_plan *plan = &layout->plan;
    uint64_t array = hotspot_word(m, layout->heaps_at), start = UINT64_MAX, end = 0;
    int32_t count = hotspot_int(m, array + layout->array_length);
    if (count < 1 || count > HOTSPOT_MAX_HEAPS)
        return false;
    for (size_t i = 0; i < (size_t)count; i++) {
        uint64_t heap = hotspot_word(m, hotspot_word(m, array + layout->array_items) + 8 * i);
        uint64_t low = hotspot_word(m, heap + layout->heap_memory + layout->space_start);
        uint64_t high = hotspot_word(m, heap + layout->heap_memory + layout->space_end);
        plan->heaps[i] = (struct hotspot_heap){
            low, high - low, hotspot_word(m, heap + layout->heap_map + layout->space_start)};
        plan->segment_shift = hotspot_number(m, heap + layout->heap_shift, 4);
        start = MIN(start, low);
        end = MAX(end, high);
    }
    plan->code_start = start;
    plan->code_bytes = end - start;
    return plan->code_bytes <= MAX_CODE_BYTES && plan->segment_shift <= 16;
}

bool hotspot_layout_locate(struct hotspot_memory *memory, struct hotspot_layout *layout)
{
    struct hotspot_plan *plan = &layout->plan;
    hotspot_memory_begin(memory);
    uint64_t queue = hotspot_word(memory, layout->interpreter_at);
    plan->interpreter_start = hotspot_word(memory, queue + layout->queue_start);
    plan->interpreter_bytes = hotspot_number(memory, queue + layout->queue_end, 4);
    layout->entry_return = hotspot_word(memory, layout->entry_return_at);
    /* Once it is whole, the interpreter gives back the room that it did not need. */
    return plan->interpreter_bytes && layout->entry_return &&
           plan->interpreter_bytes == hotspot_number(memory, queue + layout->queue_limit, 4) &&
           locate_heaps(memory, layout) && !memory->failed;
}
