#include "common/symbols/build_id.h"

/* The calls that OpenSSL prefers read its configuration file, which a confined process cannot. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "common/base/reader.h"

#define NOTES_MAX_BYTES 4096
#define NOTE_PLACES_MAX 32
#define NOTE_GO_BUILD_ID 4
#define HTLHASH_END_BYTES 4096

static bool take_padded(struct reader *notes, uint32_t size, struct bytes *out)
{
    struct bytes padding;
    return reader_take(notes, size, out) &&
           reader_take(notes, MIN((size_t)(-size & 3), reader_left(notes)), &padding);
}

static bool find_note(struct bytes in, const char *owner, uint32_t wanted, struct bytes *out)
{
    struct reader notes = reader_of(in);
    uint32_t name_bytes, value_bytes, type;
    struct bytes name;
    while (reader_u32(&notes, &name_bytes) && reader_u32(&notes, &value_bytes) &&
           reader_u32(&notes, &type) && take_padded(&notes, name_bytes, &name) &&
           take_padded(&notes, value_bytes, out))
        if (type == wanted && out->size && bytes_equal(bytes_split(&name, 0), bytes_of(owner)))
            return true;
    return false;
}

/* The GNU ID among raw notes. False if there is none. */
static bool build_id_from_notes(struct bytes notes, char gnu[2 * BUILD_ID_MAX_BYTES + 1])
{
    struct bytes id;
    if (!find_note(notes, "GNU", NT_GNU_BUILD_ID, &id) || id.size > BUILD_ID_MAX_BYTES)
        return false;
    bytes_to_hex(id, gnu);
    return true;
}

static void read_notes(const struct elf_file *file, uint64_t offset, uint64_t size,
                       struct build_ids *out)
{
    uint8_t space[NOTES_MAX_BYTES];
    struct bytes notes = {space, MIN(size, sizeof space)}, id;
    struct err ignored;
    if (!elf_read(file, offset, space, notes.size, &ignored))
        return;
    if (!out->gnu[0])
        build_id_from_notes(notes, out->gnu);
    if (out->go[0] || !find_note(notes, "Go", NOTE_GO_BUILD_ID, &id) || id.size >= sizeof out->go)
        return;
    for (size_t i = 0; i < id.size; i++)
        if (id.data[i] <= ' ' || id.data[i] > '~')
            return;
    memcpy(out->go, id.data, id.size);
}

static bool hash_ends(const struct elf_file *file, char *hex, struct err *err)
{
    uint8_t data[2 * HTLHASH_END_BYTES + 8], digest[SHA256_DIGEST_LENGTH];
    size_t size = MIN(file->size_bytes, HTLHASH_END_BYTES);
    if (!elf_read(file, 0, data, size, err) ||
        !elf_read(file, file->size_bytes - size, data + size, size, err))
        return false;
    uint64_t length = htobe64(file->size_bytes);
    memcpy(data + 2 * size, &length, sizeof length);
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, data, 2 * size + sizeof length);
    SHA256_Final(digest, &hash);
    bytes_to_hex((struct bytes){digest, 16}, hex);
    return true;
}

bool build_ids_read(const struct elf_file *file, struct build_ids *out, struct err *err)
{
    *out = (struct build_ids){0};
    /* Sections first: in a debug file the segments' offsets may be stale. */
    size_t places = 0;
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].type == SHT_NOTE && places++ < NOTE_PLACES_MAX)
            read_notes(file, file->sections[i].offset, file->sections[i].size_bytes, out);
    places = 0;
    for (size_t i = 0; i < file->segment_count && !out->gnu[0]; i++)
        if (file->segments[i].type == PT_NOTE && places++ < NOTE_PLACES_MAX)
            read_notes(file, file->segments[i].offset, file->segments[i].file_bytes, out);
    return hash_ends(file, out->htlhash, err);
}
