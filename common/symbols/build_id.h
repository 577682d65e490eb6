/* build_id.h: the three names that identify a binary. */
#pragma once

#include "common/symbols/elf_file.h"

#define BUILD_ID_MAX_BYTES 64

/* Each is "" if the file has none. */
struct build_ids {
    char gnu[2 * BUILD_ID_MAX_BYTES + 1]; /* Lower-case hex. */
    char go[129];                         /* Printable ASCII, as `go tool buildid` shows it. */
    /* OpenTelemetry's file ID, in hex: 16 bytes of the SHA-256 of the first and last 4,096 bytes
     * and the size. Every file has one, and stripping changes it. */
    char htlhash[33];
};

/* Malformed notes are passed over. Fails only if the file cannot be read. */
bool build_ids_read(const struct elf_file *file, struct build_ids *out, struct err *err) MUST_USE;
