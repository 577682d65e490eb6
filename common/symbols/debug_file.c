#include "common/symbols/debug_file.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "common/symbols/build_id.h"

#define DEBUG_ROOT "/usr/lib/debug"
/* A checksum takes reading the whole file. */
#define CHECKSUM_MAX_BYTES (256 * MIB)

struct search {
    struct arena *arena;
    debug_file_opener *opener;
    void *data;
    struct build_ids ids;
    uint32_t checksum;
    struct elf_file *out;
};

static bool has_checksum(const struct elf_file *file, uint32_t wanted)
{
    uint8_t window[32 * KIB];
    uint32_t checksum = 0;
    struct err ignored;
    if (file->size_bytes > CHECKSUM_MAX_BYTES)
        return false;
    for (uint64_t at = 0; at < file->size_bytes; at += sizeof window) {
        size_t size = MIN(sizeof window, file->size_bytes - at);
        if (!elf_read(file, at, window, size, &ignored))
            return false;
        checksum = libdeflate_crc32(checksum, window, size);
    }
    return checksum == wanted;
}

static bool matches(const struct search *search, int fd)
{
    SCOPED_ARENA struct arena scratch = arena_child(search->arena);
    struct elf_file candidate;
    struct build_ids ids;
    struct err ignored;
    /* A link that has the binary's own name leads first to the binary. */
    if (!elf_open(&scratch, fd, &candidate, &ignored) ||
        !build_ids_read(&candidate, &ids, &ignored) ||
        strcmp(ids.htlhash, search->ids.htlhash) == 0)
        return false;
    return search->ids.gnu[0] ? strcmp(ids.gnu, search->ids.gnu) == 0
                              : has_checksum(&candidate, search->checksum);
}

static bool try_path(struct search *search, const char *root, struct bytes folder,
                     const char *middle, const char *name)
{
    char path[PATH_MAX];
    if (folder.size >= sizeof path ||
        snprintf(path, sizeof path, "%s%.*s%s%s", root, (int)folder.size, (const char *)folder.data,
                 middle, name) >= (int)sizeof path)
        return false;
    int fd = search->opener(search->data, path);
    if (fd < 0)
        return false;
    struct err ignored;
    if (matches(search, fd) && elf_open(search->arena, fd, search->out, &ignored))
        return true;
    close(fd);
    return false;
}

/* Both kinds of link are a name, a NUL, and more. */
static bool read_link(const struct elf_file *file, const char *section_name, uint8_t *space,
                      size_t space_bytes, struct bytes *rest)
{
    const struct elf_section *section = elf_find_section(file, section_name);
    struct err ignored;
    if (!section || section->size_bytes > space_bytes ||
        !elf_read(file, section->offset, space, section->size_bytes, &ignored))
        return false;
    *rest = (struct bytes){space, section->size_bytes};
    return bytes_split(rest, 0).size && rest->size;
}

bool debug_file_find(struct arena *arena, const struct elf_file *file, const char *path,
                     debug_file_opener *opener, void *data, struct elf_file *out, struct err *err)
{
    struct search search = {.arena = arena, .opener = opener, .data = data, .out = out};
    if (!build_ids_read(file, &search.ids, err))
        return err_set(err, ERR_NOT_FOUND, "%s", err->message);
    const char *id = search.ids.gnu;
    if (id[0]) {
        char name[sizeof search.ids.gnu + 16];
        snprintf(name, sizeof name, "%.2s/%.126s.debug", id, id + 2);
        if (try_path(&search, DEBUG_ROOT, BYTES("/.build-id"), "/", name))
            return true;
    }
    uint8_t link[NAME_MAX + 8];
    const char *name = (const char *)link, *slash = strrchr(path, '/');
    struct bytes rest;
    if (slash && path[0] == '/' && read_link(file, ".gnu_debuglink", link, sizeof link, &rest) &&
        rest.size >= 4 && !strchr(name, '/')) {
        search.checksum = elf_number(rest.data + rest.size - 4, 4);
        struct bytes folder = {(const uint8_t *)path, (size_t)(slash - path)};
        if (try_path(&search, "", folder, "/", name) ||
            try_path(&search, "", folder, "/.debug/", name) ||
            try_path(&search, DEBUG_ROOT, folder, "/", name))
            return true;
    }
    return err_set(err, ERR_NOT_FOUND, "no separate debug file was found");
}

bool debug_file_supplement_id(const struct elf_file *file, char *out, size_t size)
{
    uint8_t link[PATH_MAX];
    struct bytes id;
    if (!read_link(file, ".gnu_debugaltlink", link, sizeof link, &id) || 2 * id.size >= size)
        return false;
    bytes_to_hex(id, out);
    return true;
}
