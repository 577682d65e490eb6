#include "common/bucket/files_list.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Folders give their names in no order, so a walk keeps the lowest keys that it has met: a
 * page of them, and one more to tell that another page follows. */
#define KEPT_KEYS (BUCKET_PAGE_ENTRIES + 1)

struct walk {
    int root_fd;
    const struct listing *listing;
    char *path;
    char *keys[KEPT_KEYS]; /* Sorted. */
    size_t count;
};

static bool walk_folder(struct walk *walk, size_t path_size, struct err *err);

static bool is_past_the_page(const struct walk *walk)
{
    return walk->count == KEPT_KEYS && strcmp(walk->path, walk->keys[KEPT_KEYS - 1]) > 0;
}

static bool keep_key(struct walk *walk, struct err *err)
{
    size_t low = 0;
    for (size_t high = walk->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(walk->keys[middle], walk->path);
        if (order == 0) /* A name that is replaced during the walk can come twice. */
            return true;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    char *key = strdup(walk->path);
    if (!key)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    if (walk->count == KEPT_KEYS)
        free(walk->keys[--walk->count]);
    memmove(&walk->keys[low + 1], &walk->keys[low], (walk->count++ - low) * sizeof key);
    walk->keys[low] = key; /* NOLINT(clang-analyzer-unix.Malloc): files_list() frees them. */
    return true;
}

static bool visit(struct walk *walk, size_t folder_size, const struct dirent *entry,
                  struct err *err)
{
    const struct listing *listing = walk->listing;
    size_t size = (size_t)(stpcpy(walk->path + folder_size, entry->d_name) - walk->path);
    if (strncmp(walk->path, listing->prefix, strlen(listing->prefix)) != 0 ||
        is_past_the_page(walk) || !bucket_key_is_valid(walk->path))
        return true;

    unsigned char type = entry->d_type;
    if (type == DT_UNKNOWN || type == DT_LNK) {
        struct stat status;
        if (fstatat(walk->root_fd, walk->path, &status, 0) != 0)
            return errno == ENOENT || err_set(err, ERR_IO, "%s: %m", walk->path);
        type = IFTODT(status.st_mode);
    }
    if (type == DT_REG && strcmp(walk->path, listing->after) > 0)
        return keep_key(walk, err);
    if (type != DT_DIR)
        return true;
    walk->path[size++] = '/';
    walk->path[size] = '\0';
    return strncmp(walk->path, listing->after, size) < 0 || walk_folder(walk, size, err);
}

/* The limit on a key's size bounds the depth. */
static bool walk_folder(struct walk *walk, size_t path_size, struct err *err)
{
    const char *path = path_size ? walk->path : ".";
    int fd = openat(walk->root_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        bool absent = errno == ENOENT || errno == ENOTDIR;
        return absent || err_set(err, ERR_IO, "opening %s: %m", path);
    }
    DIR *folder = fdopendir(fd);
    if (!folder) {
        err_format(err, ERR_IO, "opening %s: %m", path);
        close(fd);
        return false;
    }
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            ok = !errno || err_set(err, ERR_IO, "reading %.*s: %m", (int)path_size, walk->path);
            break;
        }
        ok = visit(walk, path_size, entry, err);
    }
    closedir(folder);
    return ok;
}

static bool make_page(const struct walk *walk, struct arena *arena, struct bucket_page *out,
                      struct err *err)
{
    size_t count = MIN(walk->count, BUCKET_PAGE_ENTRIES);
    struct bucket_page page = {ARENA_ARRAY(arena, struct bucket_entry, count)};
    if (!page.entries)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        const char *key = arena_string(arena, bytes_of(walk->keys[i]));
        if (!key)
            return arena_error(arena, err);
        struct stat status;
        if (fstatat(walk->root_fd, key, &status, 0) == 0)
            page.entries[page.count++] = files_entry(key, &status);
        else if (errno != ENOENT)
            return err_set(err, ERR_IO, "%s: %m", key);
        page.next = walk->count == KEPT_KEYS ? key : NULL;
    }
    *out = page;
    return true;
}

bool files_list(int root_fd, struct listing *listing, struct err *err)
{
    char path[BUCKET_KEY_MAX_BYTES + NAME_MAX + 2] = "";
    struct walk walk = {root_fd, listing, path};
    const char *slash = strrchr(listing->prefix, '/');
    size_t folder_size = slash ? (size_t)(slash + 1 - listing->prefix) : 0;
    memcpy(walk.path, listing->prefix, folder_size);

    bool ok = walk_folder(&walk, folder_size, err) &&
              make_page(&walk, listing->arena, &listing->page, err);
    for (size_t i = 0; i < walk.count; i++)
        free(walk.keys[i]);
    return ok;
}
