/* keys.h: where things are in the bucket.
 *
 *     cluster                                              the cluster's ID
 *     segments/<epoch>-<unique>
 *     tenants/<tenant>/blocks/<epoch>-<unique>-<ordinal>
 *     tenants/<tenant>/records/<name>
 *
 * <epoch> is 16 hexadecimal digits, so keys sort by it, <unique> is 32 random ones, and <ordinal>
 * is decimal. <tenant> and <name> are escaped: a-z, 0-9 and "-" stand for themselves, and any
 * other byte is "_" and two hexadecimal digits. Escaped text therefore has no dot, slash or
 * capital, and means the same on every store. As a file name has at most 255 bytes, longer text
 * goes on in a subfolder, and each part but its last ends in "_".
 *
 * Functions that make a key return false, with ERR_INVALID, when text is empty or too long. */
#pragma once

#include "common/bucket/bucket.h"

#define KEY_CLUSTER "cluster"
#define KEY_SEGMENTS_PREFIX "segments/"
#define KEY_TENANTS_PREFIX "tenants/"

#define KEY_TENANT_MAX_BYTES 150 /* Before escaping. Any tenant ID of this size fits. */
#define KEY_NAME_MAX_BYTES 250   /* Before escaping. The whole key must fit too. */
#define KEY_SET_BYTES 50         /* "<epoch>-<unique>" and a NUL. */

struct key {
    char text[BUCKET_KEY_MAX_BYTES + 1];
};

enum key_kind {
    KEY_KIND_CLUSTER,
    KEY_KIND_SEGMENT,
    KEY_KIND_BLOCK,
    KEY_KIND_RECORD,
};

struct key_parts {
    enum key_kind kind;
    char tenant[KEY_TENANT_MAX_BYTES + 1]; /* Blocks and records; unescaped. */
    char set[KEY_SET_BYTES];               /* Segments and blocks. */
    uint64_t epoch;                        /* Segments and blocks. */
    uint32_t ordinal;                      /* Blocks. */
    char name[KEY_NAME_MAX_BYTES + 1];     /* Records; unescaped. */
};

/* A key that has never been used. */
void key_new_segment(uint64_t epoch, struct key *out);

/* A name that has never been used, for the outputs of one compaction. */
void key_new_set(uint64_t epoch, char out[KEY_SET_BYTES]);

bool key_block(const char *tenant, const char *set, uint32_t ordinal, struct key *out,
               struct err *err) MUST_USE;

bool key_record(const char *tenant, const char *name, struct key *out, struct err *err) MUST_USE;

/* A prefix for bucket_list(), ending in "/". No other tenant's keys start with it. */
bool key_tenant_prefix(const char *tenant, struct key *out, struct err *err) MUST_USE;

/* False unless the functions above could have made exactly this key. */
bool key_parse(const char *key, struct key_parts *out) MUST_USE;
