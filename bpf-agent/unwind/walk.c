#include "bpf-agent/unwind/walk.h"

#include "common/base/reader.h"

bool raw_sample_parse(struct bytes in, struct raw_sample *out)
{
    struct reader r = reader_of(in);
    struct bytes head, padding;
    if (!reader_take(&r, sizeof out->record, &head))
        return false;
    struct sample_record *record = &out->record;
    memcpy(record, head.data, sizeof *record);
    record->thread_name[sizeof record->thread_name - 1] = '\0';
    return record->kind < SAMPLE_KIND_COUNT && record->link_count <= RECORD_MAX_LINKS &&
           record->kernel_count <= RECORD_MAX_KERNEL_FRAMES &&
           record->stacks[0].size_bytes <= RECORD_MAX_STACK_BYTES &&
           record->stacks[1].size_bytes <= RECORD_MAX_STACK_BYTES &&
           reader_take(&r, record->payload_bytes, &out->payload) &&
           reader_take(&r, -record->payload_bytes % 8, &padding) &&
           reader_take(&r, record->kernel_count * sizeof(uint64_t), &out->kernel_frames) &&
           reader_take(&r, record->link_count * sizeof(struct frame_link), &out->links) &&
           reader_take(&r, record->stacks[0].size_bytes, &out->stacks[0]) &&
           reader_take(&r, record->stacks[1].size_bytes, &out->stacks[1]);
}

static bool read_copy(const struct stack_copy *copy, struct bytes stack, uint64_t address,
                      void *out, size_t size)
{
    uint64_t offset = address - copy->address;
    if (offset >= stack.size || size > stack.size - offset)
        return false;
    uint64_t from_page_start = copy->address % RECORD_PAGE_BYTES + offset;
    for (uint64_t page = from_page_start / RECORD_PAGE_BYTES;
         page * RECORD_PAGE_BYTES < from_page_start + size; page++)
        if (copy->missing_pages >> page & 1)
            return false;
    memcpy(out, stack.data + offset, size);
    return true;
}

bool raw_sample_read(const struct raw_sample *sample, uint64_t address, void *out, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(sample->stacks); i++)
        if (read_copy(&sample->record.stacks[i], sample->stacks[i], address, out, size))
            return true;
    const size_t held = sizeof(struct frame_link) - offsetof(struct frame_link, caller_bp);
    for (size_t at = 0; at < sample->links.size; at += sizeof(struct frame_link)) {
        uint64_t start;
        memcpy(&start, sample->links.data + at, sizeof start);
        uint64_t offset = address - start;
        if (offset < held && size <= held - offset) {
            memcpy(out, sample->links.data + at + sizeof start + offset, size);
            return true;
        }
    }
    return false;
}

const char *walk_result_name(enum walk_result result)
{
    static const char *const names[WALK_RESULT_COUNT] = {
        [WALK_STEPPED] = "stepped",         [WALK_COMPLETE] = "complete",
        [WALK_NO_MAPPING] = "no_mapping",   [WALK_NO_FILE] = "no_file",
        [WALK_NO_RULE] = "no_rule",         [WALK_BAD_RULE] = "bad_rule",
        [WALK_STACK_LIMIT] = "stack_limit", [WALK_TOO_DEEP] = "too_deep",
        [WALK_32_BIT] = "32_bit",           [WALK_RUNTIME] = "runtime",
    };
    return names[result];
}

struct walk walk_start(const struct raw_sample *sample)
{
    struct walk walk = {.sample = sample, .known = (1u << REGISTER_COUNT) - 1, .interrupted = true};
    memcpy(walk.registers, sample->record.registers, sizeof walk.registers);
    return walk;
}

enum walk_result walk_return(struct walk *walk, uint64_t slot)
{
    uint64_t ip;
    if (!walk_word(walk, slot, &ip))
        return WALK_STACK_LIMIT;
    walk->known &= 1u << REGISTER_BP;
    walk_set(walk, REGISTER_IP, ip);
    walk_set(walk, REGISTER_SP, slot + 8);
    walk->interrupted = false;
    return WALK_STEPPED;
}

enum walk_result walk_follow_link(struct walk *walk, uint64_t bp)
{
    uint64_t caller_bp;
    if (!walk_word(walk, bp, &caller_bp))
        return WALK_STACK_LIMIT;
    enum walk_result result = walk_return(walk, bp + 8);
    if (result == WALK_STEPPED)
        walk_set(walk, REGISTER_BP, caller_bp);
    return result;
}
