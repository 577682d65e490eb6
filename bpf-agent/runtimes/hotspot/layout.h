/* layout.h: where things are in one VM, from the tables that it exports for debuggers. */
#pragma once

#include "bpf-agent/runtimes/hotspot/capture.h"
#include "bpf-agent/runtimes/hotspot/memory.h"
#include "common/base/err.h"

/* Offsets and sizes, named after what they are in. HotSpot's own names are in layout.c: a blob is
 * any piece of generated code, and `compiled` is one that holds a method. */
struct hotspot_layout {
    struct hotspot_plan plan;
    uint64_t version;      /* 11, 17, 21 or 25. */
    uint64_t entry_return; /* Where Java returns to, when native code has called it. */

    /* The addresses of variables. */
    uint64_t version_at, release_at, entry_return_at, interpreter_at, heaps_at;

    uint64_t array_length, array_items;
    uint64_t heap_memory, heap_map, heap_shift, space_start, space_end, block_used;
    uint64_t queue_start, queue_limit, queue_end, codelet_size, codelet_description;
    uint64_t blob_size, blob_code, blob_frame_words, blob_frame_complete;
    uint64_t blob_mutable_data, blob_relocation_size;
    uint64_t compiled_method, compiled_entry, compiled_metadata, compiled_immutable_data;
    uint64_t compiled_points, compiled_points_end, compiled_scopes;
    uint64_t compiled_deoptimizer, compiled_handle_deoptimizer, compiled_original_ip;
    uint64_t compiled_stubs, compiled_stubs_end;
    uint64_t point_bytes, point_offset, point_scope;
    uint64_t constants_bytes, constants_size, constants_flags, constants_code_size;
    uint64_t pool_length, file_index;
    uint64_t symbol_references, symbol_length, symbol_text;
    uint64_t wrapper_anchor, anchor_sp, anchor_ip, anchor_bp;
};

/* Gives the address of one of the VM's exported variables, or 0. */
typedef uint64_t hotspot_find_symbol(void *data, const char *name);

/* Fills in the offsets. Fails with ERR_UNIMPLEMENTED for an unknown version, and with
 * ERR_UNAVAILABLE if the VM cannot be read or does not know its version yet. */
bool hotspot_layout_read(struct hotspot_memory *memory, hotspot_find_symbol *find, void *data,
                         struct hotspot_layout *out, struct err *err) MUST_USE;

/* Fills in where the code is. False until the VM has made its interpreter. */
bool hotspot_layout_locate(struct hotspot_memory *memory, struct hotspot_layout *layout) MUST_USE;
