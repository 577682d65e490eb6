#include "common/profile/symbols.h"

#include "common/base/hash.h"
#include "common/profile/unnamed.h"

_Static_assert(sizeof(struct frame) == 6 * sizeof(uint64_t), "frames are hashed as six words");

bool symbols_init(struct symbols *symbols, struct arena *arena)
{
    *symbols = (struct symbols){
        .arena = arena, .strings.arena = arena, .rewritten.arena = arena, .repaired.arena = arena};
    uint32_t empty;
    return intern_borrow(&symbols->strings, BYTES(""), &empty) &&
           trie_init(&symbols->stacks, arena);
}

/* Whether every byte is from 1 to 127, as in nearly every name. */
static bool is_plain(struct bytes text)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word, odd = 0;
    if (text.size < sizeof word)
        return false;
    for (size_t at = 0; at < text.size; at += sizeof word) {
        memcpy(&word, text.data + MIN(at, text.size - sizeof word), sizeof word);
        odd |= word | (word - ones);
    }
    return !(odd & ones << 7);
}

static size_t clean_prefix(struct bytes text)
{
    size_t valid = bytes_utf8_prefix(text);
    const uint8_t *nul = valid ? memchr(text.data, '\0', valid) : NULL;
    return nul ? (size_t)(nul - text.data) : valid;
}

bool symbols_string(struct symbols *symbols, struct bytes text, uint32_t *id)
{
    if (LIKELY(is_plain(text)) || clean_prefix(text) == text.size)
        return intern_add(&symbols->strings, text, id);

    struct buffer *repaired = &symbols->repaired;
    repaired->size = 0;
    while (text.size) {
        /* No character is longer than four bytes, and a short look keeps this linear. */
        size_t clean = clean_prefix(bytes_slice(text, 0, 4));
        buffer_append(repaired, clean ? bytes_slice(text, 0, clean) : BYTES("\uFFFD"));
        text = bytes_slice(text, MAX(clean, 1), text.size);
    }
    return !repaired->failed && intern_add(&symbols->strings, buffer_bytes(repaired), id);
}

bool symbols_name(struct symbols *symbols, struct bytes text, uint32_t *id)
{
    if (symbols->rewrite) {
        symbols->rewritten.size = 0;
        text = symbols->rewrite(symbols->rewrite_context, text, &symbols->rewritten);
    }
    return !symbols->rewritten.failed && symbols_string(symbols, text, id);
}

static inline size_t first_slot(const struct symbols *symbols, const struct frame *frame)
{
    uint64_t words[6];
    memcpy(words, frame, sizeof words);
    uint64_t hash = hash_pair(hash_pair(words[0], words[1]) + words[4],
                              hash_pair(words[2], words[3]) + words[5]);
    return hash & (symbols->frame_slot_count - 1);
}

/* The frame's slot, or the free one where it belongs. A slot holds the number plus one. */
static inline uint32_t *probe(const struct symbols *symbols, const struct frame *frame)
{
    size_t mask = symbols->frame_slot_count - 1;
    for (size_t i = first_slot(symbols, frame);; i = (i + 1) & mask) {
        uint32_t *slot = &symbols->frame_slots[i];
        if (!*slot || memcmp(&symbols->frames.items[*slot - 1], frame, sizeof *frame) == 0)
            return slot;
    }
}

static bool reserve_frames(struct symbols *symbols, size_t extra)
{
    if (!VEC_RESERVE(symbols->arena, &symbols->frames, extra))
        return false;
    size_t wanted = 2 * (symbols->frames.count + extra);
    if (LIKELY(wanted <= symbols->frame_slot_count))
        return true;

    size_t count = 64;
    while (count < wanted)
        count *= 2;
    uint32_t *slots = ARENA_ARRAY(symbols->arena, uint32_t, count);
    if (!slots)
        return false;
    arena_discard(symbols->arena, symbols->frame_slots, symbols->frame_slot_count * sizeof *slots);
    symbols->frame_slots = slots;
    symbols->frame_slot_count = count;
    for (size_t i = 0; i < symbols->frames.count; i++)
        *probe(symbols, &symbols->frames.items[i]) = (uint32_t)i + 1;
    return true;
}

static bool name_by_address(struct symbols *symbols, struct frame *frame)
{
    struct unnamed unnamed = {
        .binary = symbols_text(symbols, frame->binary),
        .build_id = symbols_text(symbols, frame->build_id),
        .address = frame->address,
        .address_kind = frame->address_kind,
    };
    struct buffer *name = &symbols->repaired;
    name->size = 0;
    unnamed_encode(&unnamed, name);
    return !name->failed && intern_add(&symbols->strings, buffer_bytes(name), &frame->name);
}

bool symbols_frame(struct symbols *symbols, struct frame frame, uint32_t *id)
{
    if (frame.address && frame.address_kind == ADDRESS_NONE)
        frame.address_kind = ADDRESS_RAW;
    if ((!frame.name && !name_by_address(symbols, &frame)) || !reserve_frames(symbols, 1))
        return false;
    if (frame.system_name == frame.name)
        frame.system_name = 0;
    uint32_t *slot = probe(symbols, &frame);
    if (!*slot) {
        symbols->frames.items[symbols->frames.count++] = frame;
        *slot = (uint32_t)symbols->frames.count;
    }
    *id = *slot - 1;
    return true;
}

bool symbols_frames(struct symbols *symbols, const struct frame *frames, size_t count,
                    uint32_t *ids)
{
    if (!reserve_frames(symbols, count))
        return false;
    for (size_t i = 0; i < count; i++)
        ids[i] = (uint32_t)first_slot(symbols, &frames[i]);
    for (size_t i = 0; i < count; i++) {
        uint32_t slot = symbols->frame_slots[ids[i]];
        const struct frame *likely = &symbols->frames.items[slot - (slot > 0)];
        __builtin_prefetch(likely);
        __builtin_prefetch(&likely->inlined);
    }
    for (size_t i = 0; i < count; i++)
        if (!symbols_frame(symbols, frames[i], &ids[i]))
            return false;
    return true;
}

bool symbols_copy_frame(struct symbols *to, const struct symbols *from, uint32_t frame,
                        uint32_t *id)
{
    struct frame copy = from->frames.items[frame];
    uint32_t *fields[] = FRAME_STRINGS(&copy);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (*fields[i] && !intern_borrow(&to->strings, symbols_text(from, *fields[i]), fields[i]))
            return false;
    return symbols_frame(to, copy, id);
}

bool symbols_reserve(struct symbols *symbols, size_t strings, size_t frames, size_t stack_nodes)
{
    return intern_reserve(&symbols->strings, strings) && reserve_frames(symbols, frames) &&
           VEC_RESERVE(symbols->arena, &symbols->stacks.nodes, stack_nodes);
}
