#include "common/symbols/dwarf_index.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/base/buffer.h"
#include "common/base/intern.h"
#include "common/base/sort.h"
#include "common/symbols/demangle.h"
#include "common/symbols/dwarf_image.h"
#include "common/symbols/dwarf_lines.h"

#define DIE_MAX_DEPTH 512
#define ORIGIN_MAX_HOPS 8
#define CODE_MAX_RANGES 64
/* elfutils keeps every line that it has seen, so it is started afresh after this many. */
#define RESTART_AFTER_LINES 200000
#define NONE UINT32_MAX

/* A function's body, or a call that was inlined into its parent. */
struct scope {
    uint32_t parent;
    uint32_t name; /* In `names`. */
    uint32_t start_line;
    uint32_t call_file; /* In `files`. */
    uint32_t call_line;
};

struct run {
    uint64_t start;
    uint32_t size_bytes;
    uint32_t scope;
    uint32_t file;
    uint32_t line;
};

struct name {
    struct bytes function;
    struct bytes system_name;
};

struct dwarf_index {
    struct arena *arena;
    struct intern symbols;  /* As DWARF has them. The first is empty. */
    VEC(struct name) names; /* By symbol. */
    struct intern files;    /* The first is empty. */
    VEC(struct scope) scopes;
    VEC(struct run) runs; /* By address. */
    struct {
        uint64_t start, size;
    } code[CODE_MAX_RANGES];
    size_t code_count;
};

/* Addresses [start, end) belong to a scope. */
struct span {
    uint64_t start;
    uint64_t end;
    uint32_t scope;
};

/* A namespace or type, or with no name a function that is declared in one. */
struct holder {
    const void *die;
    const char *name;
    uint32_t parent;
};

struct unit {
    struct dwarf_index *index;
    struct arena *arena;
    Dwarf_Die die;
    Dwarf_Files *files;
    size_t file_count;
    uint32_t *file_ids; /* 0 until asked for. */
    uint32_t first_scope;
    VEC(Dwarf_Die) scope_dies;
    VEC(struct span) spans;
    VEC(struct holder) holders; /* In the order of the file. */
    struct dwarf_lines lines;
};

/* The linker points the entries of code that it threw away at 0, 1 or the highest address. */
static bool is_code(const void *data, uint64_t address)
{
    const struct dwarf_index *index = data;
    for (size_t i = 0; i < index->code_count; i++)
        if (address - index->code[i].start < index->code[i].size)
            return address > 1;
    return false;
}

static void find_code(struct dwarf_index *index, const struct elf_file *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct elf_section *section = &file->sections[i];
        if (!(section->flags & SHF_EXECINSTR) || !section->size_bytes)
            continue;
        if (index->code_count < CODE_MAX_RANGES)
            index->code[index->code_count++].start = section->address;
        __auto_type last = &index->code[index->code_count - 1];
        last->size = section->address + section->size_bytes - last->start;
    }
}

static uint32_t number_of(Dwarf_Attribute *attribute, uint32_t otherwise)
{
    Dwarf_Word value;
    return attribute && dwarf_formudata(attribute, &value) == 0 && value < NONE ? value : otherwise;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
    return text && text[0] ? text : NULL;
}

static bool file_id(struct unit *unit, uint32_t number, uint32_t *out)
{
    *out = number < unit->file_count ? unit->file_ids[number] : 0;
    if (*out || number >= unit->file_count)
        return true;
    const char *path = dwarf_filesrc(unit->files, number, NULL, NULL);
    const char *folder = text_of(&unit->die, DW_AT_comp_dir);
    if (!path || strcmp(path, "???") == 0)
        return true;
    struct buffer whole = {.arena = unit->arena};
    /* elfutils has joined the folder already to the files that lie right in it. */
    if (path[0] != '/' && folder && !bytes_has_prefix(bytes_of(path), bytes_of(folder)))
        buffer_printf(&whole, "%s/", folder);
    buffer_text(&whole, path);
    struct bytes clean;
    if (whole.failed || !demangle_copy_text(unit->arena, buffer_bytes(&whole), &clean) ||
        !intern_add(&unit->index->files, clean, out))
        return false;
    unit->file_ids[number] = *out;
    return true;
}

/* Sets *scope to a new one if the entry has code, and to NONE if not. */
static bool add_scope(struct unit *unit, Dwarf_Die *die, uint32_t parent, uint32_t *scope)
{
    struct dwarf_index *index = unit->index;
    size_t before = unit->spans.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start < end && is_code(index, start) &&
            !VEC_PUSH(unit->arena, &unit->spans, (struct span){start, end, index->scopes.count}))
            return false;
    *scope = unit->spans.count > before ? index->scopes.count : NONE;
    if (*scope == NONE)
        return true;
    Dwarf_Attribute attribute;
    struct scope added = {
        .parent = parent,
        .start_line = number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute), 0),
        .call_line = number_of(dwarf_attr(die, DW_AT_call_line, &attribute), 0),
    };
    return file_id(unit, number_of(dwarf_attr(die, DW_AT_call_file, &attribute), NONE),
                   &added.call_file) &&
           VEC_PUSH(index->arena, &index->scopes, added) &&
           VEC_PUSH(unit->arena, &unit->scope_dies, *die);
}

static bool walk(struct unit *unit, Dwarf_Die *parent, uint32_t scope, uint32_t holder,
                 unsigned depth)
{
    Dwarf_Die die;
    if (depth == DIE_MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return true;
    do {
        uint32_t inner_scope = scope, inner_holder = holder;
        int tag = dwarf_tag(&die);
        switch (tag) {
        case DW_TAG_subprogram:
            if (holder != NONE &&
                !VEC_PUSH(unit->arena, &unit->holders, (struct holder){die.addr, NULL, holder}))
                return false;
            if (!add_scope(unit, &die, NONE, &inner_scope))
                return false;
            break;
        case DW_TAG_inlined_subroutine:
            if (scope != NONE && !add_scope(unit, &die, scope, &inner_scope))
                return false;
            break;
        case DW_TAG_namespace:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type: {
            const char *name = dwarf_diename(&die);
            if (!name)
                name = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
            inner_holder = unit->holders.count;
            if (!VEC_PUSH(unit->arena, &unit->holders, (struct holder){die.addr, name, holder}))
                return false;
            break;
        }
        case DW_TAG_lexical_block:
        case DW_TAG_module:
        case DW_TAG_try_block:
        case DW_TAG_catch_block:
            break;
        default:
            continue;
        }
        if (!walk(unit, &die, inner_scope, inner_holder, depth + 1))
            return false;
    } while (dwarf_siblingof(&die, &die) == 0);
    return true;
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return COMPARE((uintptr_t)a->die, (uintptr_t)b->die);
}

static void put_holders(const struct unit *unit, uint32_t holder, struct buffer *out)
{
    if (holder == NONE)
        return;
    put_holders(unit, unit->holders.items[holder].parent, out);
    if (out->size < FRAME_MAX_NAME_BYTES)
        buffer_printf(out, "%.*s::", FRAME_MAX_NAME_BYTES, unit->holders.items[holder].name);
}

/* A function that the linker never sees may have no mangled name. It is then qualified by what
 * holds its declaration. */
static bool symbol_of(struct unit *unit, Dwarf_Die die, struct buffer *space, struct bytes *out)
{
    const char *name = text_of(&die, DW_AT_linkage_name);
    if (!name)
        name = text_of(&die, DW_AT_MIPS_linkage_name);
    *out = bytes_of(name ? name : text_of(&die, DW_AT_name));
    if (name || !out->size || !unit->holders.count)
        return true;
    Dwarf_Attribute link;
    for (int hop = 0; hop < ORIGIN_MAX_HOPS; hop++)
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    struct holder key = {die.addr};
    const struct holder *found =
        bsearch(&key, unit->holders.items, unit->holders.count, sizeof key, compare_holders);
    space->size = 0;
    put_holders(unit, found ? found->parent : NONE, space);
    buffer_append(space, *out);
    *out = buffer_bytes(space);
    return !space->failed;
}

static bool name_scopes(struct unit *unit)
{
    struct dwarf_index *index = unit->index;
    struct buffer space = {.arena = unit->arena};
    for (size_t i = 0; i < unit->scope_dies.count; i++) {
        uint32_t *id = &index->scopes.items[unit->first_scope + i].name;
        struct bytes symbol;
        struct named_frame frame;
        if (!symbol_of(unit, unit->scope_dies.items[i], &space, &symbol) ||
            !intern_add(&index->symbols, bytes_slice(symbol, 0, FRAME_MAX_NAME_BYTES), id))
            return false;
        if (*id == index->names.count &&
            (!demangle_symbol(index->arena, symbol, &frame) ||
             !VEC_PUSH(index->arena, &index->names,
                       (struct name){frame.function, frame.system_name})))
            return false;
    }
    return true;
}

/* A scope is numbered after its parent, so at one address the outer comes first. */
static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->scope, b->scope);
}

static int compare_lines(const void *left, const void *right)
{
    const struct dwarf_line *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

/* Cuts the unit's addresses wherever the line or the innermost scope changes. */
static bool add_runs(struct unit *unit)
{
    SORT(unit->spans.items, unit->spans.count, compare_spans);
    SORT(unit->lines.list.items, unit->lines.list.count, compare_lines);
    const struct span *spans = unit->spans.items;
    const struct dwarf_line *lines = unit->lines.list.items;
    struct span *open = ARENA_ARRAY(unit->arena, struct span, unit->spans.count);
    if (!open)
        return false;
    size_t depth = 0, span = 0, line = 0;
    for (uint64_t at = 0, until; at < UINT64_MAX; at = until) {
        for (; span < unit->spans.count && spans[span].start <= at; span++)
            open[depth++] = spans[span];
        while (depth && open[depth - 1].end <= at)
            depth--;
        while (line < unit->lines.list.count && lines[line].end <= at)
            line++;
        struct run run = {.start = at, .scope = depth ? open[depth - 1].scope : NONE};
        until = span < unit->spans.count ? spans[span].start : UINT64_MAX;
        if (depth)
            until = MIN(until, open[depth - 1].end);
        bool has_line = line < unit->lines.list.count && lines[line].start <= at;
        if (line < unit->lines.list.count)
            until = MIN(until, has_line ? lines[line].end : lines[line].start);
        if (has_line && !file_id(unit, lines[line].file, &run.file))
            return false;
        run.line = has_line ? lines[line].line : 0;
        run.size_bytes = MIN(until - at, UINT32_MAX);
        if ((depth || has_line) && !VEC_PUSH(unit->index->arena, &unit->index->runs, run))
            return false;
    }
    return true;
}

static bool is_wanted(Dwarf_Die *die, const struct address_table_input *input)
{
    Dwarf_Addr base, start, end;
    bool has_ranges = false;
    for (ptrdiff_t at = 0;
         input->address_count && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        size_t low = 0, high = input->address_count;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (input->addresses[middle] < start)
                low = middle + 1;
            else
                high = middle;
        }
        if (low < input->address_count && input->addresses[low] < end)
            return true;
        has_ranges = true;
    }
    return !has_ranges;
}

static bool add_unit(struct dwarf_index *index, Dwarf_Die die, struct bytes line_programs,
                     size_t *lines_seen, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(index->arena);
    struct unit unit = {index, &scratch, die, .first_scope = index->scopes.count};
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    struct bytes program = {0};
    if (dwarf_formudata(dwarf_attr(&die, DW_AT_stmt_list, &attribute), &offset) == 0)
        program = bytes_slice(line_programs, offset, SIZE_MAX);
    if (!program.size || dwarf_getsrcfiles(&die, &unit.files, &unit.file_count) != 0)
        unit.file_count = 0;
    bool done = (unit.file_ids = ARENA_ARRAY(&scratch, uint32_t, unit.file_count)) &&
                dwarf_lines_read(&scratch, program, is_code, index, &unit.lines) &&
                walk(&unit, &die, NONE, NONE, 0) && name_scopes(&unit) && add_runs(&unit);
    *lines_seen += unit.lines.list.count;
    return done || arena_error(scratch.failure ? &scratch : index->arena, err);
}

struct session {
    Elf *elf[2]; /* The file and its supplement. */
    Dwarf *dwarf[2];
};

static void end_session(struct session *session)
{
    for (size_t i = 0; i < 2; i++) {
        dwarf_end(session->dwarf[i]);
        elf_end(session->elf[i]);
    }
    *session = (struct session){0};
}

static Dwarf *begin_session(struct session *session, const struct dwarf_image *images)
{
    end_session(session);
    elf_version(EV_CURRENT);
    for (size_t i = 0; i < 2 && images[i].whole.size; i++) {
        session->elf[i] = elf_memory((char *)images[i].whole.data, images[i].whole.size);
        session->dwarf[i] =
            session->elf[i] ? dwarf_begin_elf(session->elf[i], DWARF_C_READ, NULL) : NULL;
    }
    if (session->dwarf[0] && session->dwarf[1])
        dwarf_setalt(session->dwarf[0], session->dwarf[1]);
    return session->dwarf[0];
}

static bool add_units(struct dwarf_index *index, const struct elf_file *file,
                      const struct address_table_input *input, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(index->arena);
    const struct elf_file *files[] = {file, input->supplement};
    struct dwarf_image images[2] = {0};
    for (size_t i = 0; i < 2 && files[i]; i++) {
        if (dwarf_image_read(&scratch, files[i], &images[i], err))
            continue;
        if (err->code != ERR_INVALID)
            return err_wrap(err, "reading DWARF");
        images[i] = (struct dwarf_image){0};
    }
    __attribute__((cleanup(end_session))) struct session session = {0};
    Dwarf *dwarf = begin_session(&session, images);
    size_t lines_seen = 0, header_bytes;
    for (Dwarf_Off at = 0, next;
         dwarf && dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0 && next > at;
         at = next) {
        Dwarf_Die die;
        int tag = dwarf_offdie(dwarf, at + header_bytes, &die) ? dwarf_tag(&die) : 0;
        if ((tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit) && is_wanted(&die, input) &&
            !add_unit(index, die, images[0].lines, &lines_seen, err))
            return false;
        if (lines_seen > RESTART_AFTER_LINES) {
            dwarf = begin_session(&session, images);
            lines_seen = 0;
        }
    }
    return true;
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->scope, b->scope);
}

/* Units overlap where the linker folded equal functions. The first keeps the addresses. */
static void drop_overlaps(struct dwarf_index *index)
{
    SORT(index->runs.items, index->runs.count, compare_runs);
    size_t kept = 0;
    uint64_t covered = 0;
    VEC_EACH(run, &index->runs) {
        uint64_t end = run->start + run->size_bytes;
        if (end <= covered)
            continue;
        run->start = MAX(run->start, covered);
        run->size_bytes = end - run->start;
        index->runs.items[kept++] = *run;
        covered = end;
    }
    index->runs.count = kept;
}

bool dwarf_index_open(struct arena *arena, const struct elf_file *file,
                      const struct address_table_input *input, struct dwarf_index **out,
                      struct err *err)
{
    struct dwarf_index *index = ARENA_NEW(arena, struct dwarf_index);
    if (!index)
        return arena_error(arena, err);
    index->arena = index->symbols.arena = index->files.arena = arena;
    uint32_t empty;
    if (!intern_add(&index->symbols, BYTES(""), &empty) ||
        !intern_add(&index->files, BYTES(""), &empty) ||
        !VEC_PUSH(arena, &index->names, (struct name){0}))
        return arena_error(arena, err);
    find_code(index, file);
    if (!add_units(index, file, input, err))
        return false;
    drop_overlaps(index);
    *out = index;
    return true;
}

void dwarf_index_lookup(const struct dwarf_index *index, uint64_t address, struct named_frames *out,
                        uint64_t *until)
{
    const struct run *runs = index->runs.items;
    size_t low = 0, high = index->runs.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (runs[middle].start + runs[middle].size_bytes <= address)
            low = middle + 1;
        else
            high = middle;
    }
    out->count = 0;
    *until = low < index->runs.count ? runs[low].start : UINT64_MAX;
    if (low == index->runs.count || address < runs[low].start)
        return;
    *until += runs[low].size_bytes;
    struct named_frame frame = {.file = intern_key(&index->files, runs[low].file),
                                .line = runs[low].line};
    for (uint32_t at = runs[low].scope; at != NONE;) {
        const struct scope *scope = &index->scopes.items[at];
        frame.function = index->names.items[scope->name].function;
        frame.system_name = index->names.items[scope->name].system_name;
        frame.start_line = scope->start_line;
        if ((at = scope->parent) == NONE)
            break;
        if (frame.function.size && out->count < FRAME_MAX_DEPTH - 1)
            out->items[out->count++] = frame;
        frame.file = intern_key(&index->files, scope->call_file);
        frame.line = scope->call_line;
    }
    out->items[out->count++] = frame;
}
