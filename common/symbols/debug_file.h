/* debug_file.h: finds a binary's separate debug file, where debuggers look for it:
 *
 *     /usr/lib/debug/.build-id/ab/cdef.debug     by the GNU build ID
 *     DIR/LINK, DIR/.debug/LINK                  by .gnu_debuglink, DIR being the binary's folder
 *     /usr/lib/debug/DIR/LINK
 *
 * A candidate must have the binary's GNU build ID or, if there is none, the link's checksum. */
#pragma once

#include "common/symbols/elf_file.h"

/* Opens an absolute path for reading, or returns -1. The paths come from untrusted bytes: this is
 * where the caller keeps them within a root, and away from FIFOs and devices. */
typedef int debug_file_opener(void *data, const char *path);

/* `path` is the binary's own, as the opener would take it. On success the caller closes out->fd.
 * Fails with ERR_NOT_FOUND. */
bool debug_file_find(struct arena *arena, const struct elf_file *file, const char *path,
                     debug_file_opener *opener, void *data, struct elf_file *out, struct err *err)
    MUST_USE;

/* The build ID, in hex, of the file in which dwz put the DWARF that `file` shares with others.
 * False if it has no such link. */
bool debug_file_supplement_id(const struct elf_file *file, char *out, size_t size);
