#include "common/service/symbol_reader.h"

#include "common/base/hash.h"
#include "common/base/sort.h"

#define MEMO_DIVISOR 16
#define MAX_MEMO_BYTES (16 * MIB)

static void forget(struct symbol_reader *r)
{
    arena_release(&r->memo);
    r->addresses = r->texts = (struct intern){.arena = &r->memo};
    memset(&r->chains, 0, sizeof r->chains);
    memset(&r->frames, 0, sizeof r->frames);
    VEC_EACH(binary, &r->binaries)
        binary->table = NULL;
}

void symbol_reader_init(struct symbol_reader *r, struct arena *arena, struct symbol_source source)
{
    *r = (struct symbol_reader){source, arena_child(arena), .memo = arena_child(arena)};
    r->ids.arena = &r->arena;
    forget(r);
}

void symbol_reader_release(struct symbol_reader *r)
{
    arena_release(&r->memo);
    arena_release(&r->arena);
}

bool symbol_reader_note(struct symbol_reader *r, struct bytes id, uint32_t *binary)
{
    return VEC_RESERVE(&r->arena, &r->binaries, 1) && intern_add(&r->ids, id, binary) &&
           (*binary < r->binaries.count ||
            VEC_PUSH(&r->arena, &r->binaries, (struct symbol_binary){0}));
}

bool symbol_reader_ask(struct symbol_reader *r, struct err *err)
{
    size_t first = r->binaries.count;
    while (first && !r->binaries.items[first - 1].is_asked)
        first--;
    size_t count = r->binaries.count - first;
    if (!count)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(&r->arena);
    struct symbol_place *places = ARENA_ARRAY(&scratch, struct symbol_place, count);
    if (!places)
        return arena_error(&scratch, err);
    if (!r->source.find(r->source.context, &scratch, r->ids.keys.items + first, count, places, err))
        return false;
    for (size_t i = 0; i < count; i++)
        r->binaries.items[first + i] = (struct symbol_binary){places[i], true};
    return true;
}

uint64_t symbol_reader_stamp(const struct symbol_reader *r, struct bytes id)
{
    uint32_t binary;
    if (!intern_find(&r->ids, id, &binary))
        return 0;
    const struct symbol_place *place = &r->binaries.items[binary].place;
    return place->has_lines ? hash_bytes(bytes_of(place->blob.text), 0) | 1 : 0;
}

static bool read_range(struct symbol_reader *r, struct arena *arena,
                       const struct symbol_place *place, uint64_t offset, size_t size,
                       struct bytes *out, struct err *err)
{
    if (offset > place->size_bytes || size > place->size_bytes - offset)
        return err_set(err, ERR_CORRUPT, "the table is cut short");
    uint8_t *data = arena_alloc(arena, size);
    *out = (struct bytes){data, size};
    return data ? r->source.read(r->source.context, arena, place, offset, size, data, err)
                : arena_error(arena, err);
}

static bool open_table(struct symbol_reader *r, struct symbol_binary *binary, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(&r->arena);
    const struct symbol_place *place = &binary->place;
    struct address_table *table = ARENA_NEW(&r->memo, struct address_table);
    struct bytes head;
    size_t size;
    if (!table)
        return arena_error(&r->memo, err);
    if (!read_range(r, &scratch, place, 0, ADDRESS_TABLE_PREFIX_BYTES, &head, err) ||
        !address_table_head_size(head, &size, err) ||
        !read_range(r, &scratch, place, 0, size, &head, err) ||
        !address_table_open(&r->memo, head, table, err))
        return false;
    binary->table = table;
    return true;
}

static bool keep_text(struct symbol_reader *r, struct bytes *text)
{
    uint32_t id;
    if (!text->size)
        return true;
    if (!intern_add(&r->texts, *text, &id))
        return false;
    *text = intern_key(&r->texts, id);
    return true;
}

static bool keep_chain(struct symbol_reader *r, const struct named_frames *found,
                       struct symbol_chain *out)
{
    *out = (struct symbol_chain){(uint32_t)r->frames.count, (uint32_t)found->count};
    for (size_t i = 0; i < found->count; i++) {
        struct named_frame frame = found->items[i];
        if (!keep_text(r, &frame.function) || !keep_text(r, &frame.system_name) ||
            !keep_text(r, &frame.file) || !VEC_PUSH(&r->memo, &r->frames, frame))
            return false;
    }
    return true;
}

struct open_page {
    struct arena arena;
    const struct address_page_place *place;
    struct address_page *page;
};

static bool find_chain(struct symbol_reader *r, struct open_page *open, struct symbol_wish *wish,
                       struct err *err)
{
    struct symbol_binary *binary = &r->binaries.items[wish->binary];
    if (!binary->table && !open_table(r, binary, err))
        return false;
    /* A raw address is a virtual one in a binary that is not moved. In one that is, it lies far
     * from all that the table holds. */
    uint64_t address = wish->address;
    if (wish->kind == ADDRESS_FILE_OFFSET &&
        !address_table_offset_to_address(binary->table, wish->address, &address))
        return true;
    const struct address_page_place *place = address_table_find_page(binary->table, address);
    if (!place)
        return true;
    if (place != open->place) {
        struct bytes stored;
        arena_release(&open->arena);
        open->place = NULL;
        if (!read_range(r, &open->arena, &binary->place, place->offset, place->stored_bytes,
                        &stored, err) ||
            !address_page_open(&open->arena, place, stored, &open->page, err))
            return false;
        open->place = place;
    }
    struct named_frames found;
    address_page_lookup(open->page, address, &found);
    return keep_chain(r, &found, &wish->chain) || arena_error(&r->memo, err);
}

static bool excuse(struct symbol_reader *r, uint32_t index, struct err *err)
{
    struct symbol_binary *binary = &r->binaries.items[index];
    if (err->code == ERR_LIMIT || err->code == ERR_OVERLOADED ||
        !r->source.excuse(r->source.context, &r->arena, intern_key(&r->ids, index), &binary->place,
                          err))
        return false;
    binary->place = (struct symbol_place){0};
    return true;
}

static bool grant(struct symbol_reader *r, struct open_page *open, struct symbol_wish *wish,
                  struct err *err)
{
    wish->chain = (struct symbol_chain){0};
    if (!r->binaries.items[wish->binary].place.blob.text[0])
        return true;
    const uint64_t key[] = {(uint64_t)wish->binary << 8 | wish->kind, wish->address};
    uint32_t id;
    if (!intern_add(&r->addresses, INTERN_KEY(key), &id))
        return arena_error(&r->memo, err);
    if (id < r->chains.count) {
        wish->chain = r->chains.items[id];
        return true;
    }
    return (find_chain(r, open, wish, err) || excuse(r, wish->binary, err)) &&
           (VEC_PUSH(&r->memo, &r->chains, wish->chain) || arena_error(&r->memo, err));
}

static int compare_wishes(const void *left, const void *right)
{
    const struct symbol_wish *a = left, *b = right;
    return a->binary != b->binary ? COMPARE(a->binary, b->binary)
           : a->kind != b->kind   ? COMPARE(a->kind, b->kind)
                                  : COMPARE(a->address, b->address);
}

static size_t memo_limit_bytes(const struct symbol_reader *r)
{
    const struct arena *root = &r->arena;
    while (root->parent)
        root = root->parent;
    return MIN(root->limit_bytes / MEMO_DIVISOR, MAX_MEMO_BYTES);
}

bool symbol_reader_look_up(struct symbol_reader *r, struct symbol_wish *wishes, size_t count,
                           struct err *err)
{
    if (r->memo.held_bytes > memo_limit_bytes(r))
        forget(r);
    SORT(wishes, count, compare_wishes);
    struct open_page open = {arena_child(&r->arena)};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = grant(r, &open, &wishes[i], err);
    arena_release(&open.arena);
    if (!ok)
        forget(r);
    return ok;
}
