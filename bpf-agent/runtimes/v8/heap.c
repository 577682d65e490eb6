#include "bpf-agent/runtimes/v8/heap.h"

#define PIECE_BYTES (32 * KIB)
/* For one string: its parts, and those that wait while the parts before them are read. */
#define MAX_PARTS 1024
#define MAX_WAITING_PARTS 64
#define MAX_UTF8_BYTES 3 /* For one unit of UTF-16. */
/* V8 makes the map of maps first, and the other fixed maps within this many bytes of it. */
#define FIXED_MAPS_BYTES (16 * KIB)
#define MAX_MAP_HOPS 4

bool v8_read_afresh(struct v8_heap *heap, uint64_t address, void *out, size_t size)
{
    if (*heap->credit < 0)
        return false;
    *heap->credit -= V8_READ_COST + (int64_t)size;
    return heap->read(heap->data, address, out, size);
}

static const uint8_t *block_at(struct v8_heap *heap, uint64_t address)
{
    for (size_t i = heap->block_count; i-- > 0;)
        if (heap->block_addresses[i] == address)
            return heap->blocks[i];
    /* When all are taken, the last one serves for the rest. */
    size_t at = heap->block_count = MIN(heap->block_count, V8_BLOCKS - 1);
    if (!v8_read_afresh(heap, address, heap->blocks[at], V8_BLOCK_BYTES))
        return NULL;
    heap->block_addresses[at] = address;
    heap->block_count++;
    return heap->blocks[at];
}

bool v8_read(struct v8_heap *heap, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % V8_BLOCK_BYTES;
        const uint8_t *block = block_at(heap, address + done - offset);
        if (!block)
            return false;
        size_t piece = MIN(size - done, V8_BLOCK_BYTES - offset);
        memcpy((uint8_t *)out + done, block + offset, piece);
        done += piece;
    }
    return true;
}

struct part {
    uint64_t string;
    uint64_t from, to;
};

static bool take_flat(struct v8_heap *heap, struct part part, uint32_t type,
                      v8_take_characters *take, void *data)
{
    uint64_t address = part.string - V8_HEAP_TAG + V8_STRING_DATA_AT;
    if ((type & V8_STRING_FORM_MASK) == V8_STRING_EXTERNAL) {
        if (type & V8_STRING_UNCACHED)
            return false;
        address = v8_word(heap, part.string, V8_STRING_SECOND_AT);
    }
    bool one_byte = type & V8_STRING_ONE_BYTE;
    size_t width = one_byte ? 1 : 2;
    uint8_t piece[PIECE_BYTES];
    for (uint64_t at = part.from * width; at < part.to * width; at += sizeof piece) {
        size_t size = MIN(part.to * width - at, sizeof piece);
        if (!(size <= 2 * V8_BLOCK_BYTES ? v8_read : v8_read_afresh)(heap, address + at, piece,
                                                                     size) ||
            !take(data, (struct bytes){piece, size}, one_byte))
            return false;
    }
    return true;
}

bool v8_string_each(struct v8_heap *heap, uint64_t string, uint32_t from, uint32_t to,
                    v8_take_characters *take, void *data)
{
    struct part waiting[MAX_WAITING_PARTS] = {{string, from, to}};
    size_t count = 1;
    for (int parts = 0; count; parts++) {
        struct part part = waiting[--count];
        if (part.from >= part.to)
            continue;
        uint32_t type = v8_type(heap, part.string);
        if (parts >= MAX_PARTS || count + 2 > COUNT_OF(waiting) || type >= V8_FIRST_NON_STRING ||
            part.to > v8_u32(heap, part.string, V8_STRING_LENGTH_AT))
            return false;
        uint32_t form = type & V8_STRING_FORM_MASK;
        if (form == V8_STRING_FLAT || form == V8_STRING_EXTERNAL) {
            if (!take_flat(heap, part, type, take, data))
                return false;
            continue;
        }
        uint64_t first = v8_word(heap, part.string, V8_STRING_DATA_AT);
        if (form == V8_STRING_JOINED) {
            uint64_t split = v8_u32(heap, first, V8_STRING_LENGTH_AT);
            if (part.to > split)
                waiting[count++] = (struct part){v8_word(heap, part.string, V8_STRING_SECOND_AT),
                                                 MAX(part.from, split) - split, part.to - split};
            waiting[count++] = (struct part){first, part.from, MIN(part.to, split)};
        } else if (form == V8_STRING_SLICED) {
            uint64_t offset = v8_smi(heap, part.string, V8_STRING_SECOND_AT);
            waiting[count++] = (struct part){first, part.from + offset, part.to + offset};
        } else if (form == V8_STRING_THIN) {
            waiting[count++] = (struct part){first, part.from, part.to};
        } else {
            return false;
        }
    }
    return true;
}

struct text {
    uint8_t *space;
    size_t size;
    uint32_t lead; /* The first half of a surrogate pair, which is written already. */
};

/* Half a pair is written as it is, and repaired with all other bad text. */
static void put_character(struct text *text, uint32_t c)
{
    if (text->lead && c >> 10 == 0xdc00 >> 10) {
        text->size -= 3;
        c = 0x10000 + ((text->lead & 0x3ff) << 10 | (c & 0x3ff));
    }
    text->lead = c >> 10 == 0xd800 >> 10 ? c : 0;
    int more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    text->space[text->size++] = marks[more] | c >> 6 * more;
    while (more-- > 0)
        text->space[text->size++] = 0x80 | (c >> 6 * more & 0x3f);
}

static bool take_text(void *data, struct bytes characters, bool one_byte)
{
    const uint8_t *in = characters.data;
    for (size_t i = 0; i < characters.size; i += one_byte ? 1 : 2)
        put_character(data, one_byte ? in[i] : in[i] | in[i + 1] << 8);
    return true;
}

bool v8_string_text(struct v8_heap *heap, uint64_t string, uint8_t *space, size_t space_bytes,
                    struct bytes *out)
{
    struct text text = {space};
    if (v8_type(heap, string) < V8_FIRST_NON_STRING) {
        uint32_t length = v8_u32(heap, string, V8_STRING_LENGTH_AT);
        if (!v8_string_each(heap, string, 0, MIN(length, space_bytes / MAX_UTF8_BYTES), take_text,
                            &text))
            return false;
    }
    *out = (struct bytes){space, text.size};
    return true;
}

uint64_t v8_find_stream_map(struct v8_heap *heap, uint64_t object)
{
    for (int hops = 0; v8_word(heap, object, 0) != object; hops++) {
        object = v8_word(heap, object, 0);
        if (hops == MAX_MAP_HOPS || !v8_is_object(object))
            return 0;
    }
    for (uint64_t map = object; map - object < FIXED_MAPS_BYTES; map += 8) {
        uint64_t first;
        if (!v8_read(heap, map - V8_HEAP_TAG, &first, sizeof first))
            break;
        if (first == object &&
            (uint16_t)v8_u32(heap, map, V8_MAP_TYPE_AT) == heap->shapes->stream_type)
            return map;
    }
    return 0;
}
