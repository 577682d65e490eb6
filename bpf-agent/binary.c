#include "bpf-agent/binary.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "common/base/hash.h"

/* Its headers, and the index of a table that came without one. */
#define BINARY_ARENA_BYTES (32 * MIB)
#define BINARY_BYTES(path) (sizeof(struct binary) + strlen(path) + 1)

static uint64_t key_of(uint64_t device, uint64_t inode)
{
    return hash_u64(inode, hash_u64(device, hash_table_seed));
}

static struct binary *binary_new(struct binaries *binaries, const char *path, uint64_t key)
{
    if (binaries->table.count >= binaries->max_count ||
        !budget_take(binaries->budget, BINARY_BYTES(path)))
        return NULL;
    struct binary *binary = calloc(1, BINARY_BYTES(path));
    if (!binary || !keyed_add(&binaries->table, &binary->entry, key)) {
        budget_give(binaries->budget, BINARY_BYTES(path));
        free(binary);
        return NULL;
    }
    binary->path = memcpy(binary + 1, path, strlen(path) + 1);
    binary->fd = binary->root_fd = binary->elf.fd = -1;
    binary->arena = arena_with_budget(binaries->budget, BINARY_ARENA_BYTES);
    binary->code.serial = ++binaries->serial;
    return binary;
}

static void binary_free(struct binaries *binaries, struct binary *binary)
{
    keyed_remove(&binaries->table, &binary->entry);
    if (binary->fd >= 0)
        close(binary->fd);
    if (binary->root_fd >= 0)
        close(binary->root_fd);
    arena_release(&binary->arena);
    budget_give(binaries->budget, BINARY_BYTES(binary->path));
    free(binary);
}

/* An open file keeps its inode's number from being used again, but it can be written anew. */
static struct binary *find_unchanged(struct binaries *binaries, uint64_t device, uint64_t inode)
{
    struct binary *binary = keyed_find(&binaries->table, key_of(device, inode));
    if (!binary)
        return NULL;
    struct stat now;
    if (fstat(binary->fd, &now) == 0 && now.st_size == binary->status.st_size &&
        now.st_mtim.tv_sec == binary->status.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == binary->status.st_mtim.tv_nsec) {
        binary->recently_used = true;
        return binary_hold(binary);
    }
    /* Those who refer to the old one keep it, under a key that nothing asks for. */
    keyed_move_last(&binaries->table, &binary->entry, key_of(UINT64_MAX, binary->code.serial));
    return NULL;
}

struct binary *binaries_open(struct binaries *binaries, const struct mapped_file *file)
{
    struct binary *binary = find_unchanged(binaries, file->device, file->inode);
    if (binary)
        return binary;
    struct stat status;
    int root_fd, fd = mapped_file_open(file, &status, &root_fd);
    if (fd < 0)
        return NULL;
    /* The key is what was really opened, so no process can plant a file under another's. */
    binary = find_unchanged(binaries, status.st_dev, status.st_ino);
    if (binary ||
        !(binary = binary_new(binaries, file->path, key_of(status.st_dev, status.st_ino)))) {
        close(fd);
        close(root_fd);
        return binary;
    }
    binary->fd = fd;
    binary->root_fd = root_fd;
    binary->status = status;
    return binary_hold(binary);
}

/* Every 64-bit process has the same one as the agent. Its section table comes last. */
struct binary *binaries_vdso(struct binaries *binaries)
{
    const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!binaries->vdso && image) {
        binaries->vdso = binary_hold(binary_new(binaries, "[vdso]", key_of(0, 1)));
        if (binaries->vdso)
            binaries->vdso->elf.memory = (struct bytes){
                (const uint8_t *)image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)};
    }
    return binary_hold(binaries->vdso);
}

void binaries_sweep(struct binaries *binaries)
{
    KEYED_EACH(struct binary, binary, &binaries->table) {
        bool referred_to = atomic_load(&binary->references) > 0;
        if (!referred_to && !binary->recently_used) {
            binary_free(binaries, binary);
            continue;
        }
        binary->recently_used = referred_to;
        if (binary->state == BINARY_SHORT_OF_MEMORY)
            binary->state = BINARY_UNREAD;
    }
}

void binaries_release(struct binaries *binaries)
{
    KEYED_EACH(struct binary, binary, &binaries->table) {
        binary_free(binaries, binary);
    }
    binaries->vdso = NULL;
}

bool binary_load(struct binary *binary)
{
    if (binary->state != BINARY_UNREAD)
        return binary->state == BINARY_LOADED;
    struct err err;
    struct arena *arena = &binary->arena;
    arena->failure = ERR_NONE;
    if ((binary->fd >= 0 ? elf_open(arena, binary->fd, &binary->elf, &err)
                         : elf_open_memory(arena, binary->elf.memory, &binary->elf, &err)) &&
        build_ids_read(&binary->elf, &binary->ids, &err) &&
        native_open(arena, &binary->elf, binary->code.serial, &binary->code)) {
        binary->state = BINARY_LOADED;
        return true;
    }
    binary->state = arena->failure == ERR_OVERLOADED ? BINARY_SHORT_OF_MEMORY : BINARY_UNREADABLE;
    arena_release(arena);
    return false;
}

struct binary *binary_hold(struct binary *binary)
{
    if (binary)
        atomic_fetch_add(&binary->references, 1);
    return binary;
}

void binary_drop(struct binary *binary)
{
    if (binary)
        atomic_fetch_sub(&binary->references, 1);
}

const char *binary_build_id(const struct binary *binary)
{
    const struct build_ids *ids = &binary->ids;
    return *ids->gnu ? ids->gnu : ids->htlhash;
}
