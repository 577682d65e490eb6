/* binary.h: the executables and libraries that profiled processes have mapped, each opened once.
 *
 * A binary stays open for as long as a mapping or an interval refers to it, so a deleted file and
 * one whose process has ended are still read. The sampling thread owns the table. Any thread may
 * read the first members of a binary that is loaded, and that it holds a reference to. */
#pragma once

#include <sys/stat.h>

#include "bpf-agent/mapped_file.h"
#include "bpf-agent/unwind/native.h"
#include "common/collect/keyed.h"
#include "common/symbols/build_id.h"

struct binary {
    struct keyed_entry entry;
    const char *path;    /* In the root of the first process that mapped it. */
    struct elf_file elf; /* These two are set by binary_load(). elf.fd is -1 for the vDSO. */
    struct build_ids ids;
    int root_fd; /* That root, for mapped_file_open_in(), or -1. */

    /* The sampling thread's. */
    struct native_code code;
    struct arena arena;
    struct stat status;
    int fd;
    atomic_uint references;
    enum {
        BINARY_UNREAD,
        BINARY_LOADED,
        BINARY_UNREADABLE,
        BINARY_SHORT_OF_MEMORY
    } state;
    bool recently_used;
};

/* Start with {.budget, .max_count}. */
struct binaries {
    struct budget *budget;
    size_t max_count;
    struct keyed table;
    struct binary *vdso;
    uint64_t serial;
};

/* A new reference, or NULL if the file cannot be opened safely. Nothing is read yet. */
struct binary *binaries_open(struct binaries *binaries, const struct mapped_file *file);
struct binary *binaries_vdso(struct binaries *binaries);

/* Closes those that nothing has referred to since the previous sweep. */
void binaries_sweep(struct binaries *binaries);
void binaries_release(struct binaries *binaries);

/* Reads the headers, once. False if it is not an ELF file, or memory is short. */
bool binary_load(struct binary *binary);

/* Any thread. Both take NULL. */
struct binary *binary_hold(struct binary *binary);
void binary_drop(struct binary *binary);

/* The GNU build ID, or else OpenTelemetry's file ID. */
const char *binary_build_id(const struct binary *binary);
