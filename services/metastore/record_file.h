/* record_file.h: the small files that the metastore keeps in the bucket.
 *
 *     cluster                                               the cluster's ID and a newline
 *     metastore/progress                                    Progress
 *     metastore/member-<raft-id>                            Member
 *     metastore/seat-<raft-id>                              Seat
 *     tenants/<tenant>/records/cutoff-<time>                RecordFile
 *     tenants/<tenant>/records/deletion-<id>                RecordFile
 *     tenants/<tenant>/records/value-<hash>-<epoch>-<unique>  RecordFile
 *
 * <hash> is of a record's kind and name, and numbers are hexadecimal. No record's key is ever
 * written with two contents, so a leader that has been deposed cannot undo its successor's work.
 *
 * All but `cluster` are, little-endian: "FSRECORD" | u32 version | u64 XXH3 of the rest | message.
 */
#pragma once

#include "common/bucket/keys.h"
#include "proto/flarestack/metastore/v1/state.pb-c.h"

#define KEY_PROGRESS "metastore/progress"
#define KEY_MEMBER_PREFIX "metastore/member-"

bool record_file_encode(struct arena *arena, const void *message, struct bytes *out,
                        struct err *err) MUST_USE;

/* NULL, with ERR_CORRUPT, or with ERR_UNIMPLEMENTED for a newer version. */
void *record_file_decode(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                         struct bytes file, struct err *err) MUST_USE;

bool record_file_put(struct bucket *bucket, struct arena *arena, const char *key,
                     const void *message, struct err *err) MUST_USE;
void *record_file_get(struct bucket *bucket, struct arena *arena, const char *key,
                      const ProtobufCMessageDescriptor *descriptor, struct err *err) MUST_USE;

/* Deletes the keys that start with `prefix` and sort before `before`, or all with NULL. */
bool record_file_delete_all(struct bucket *bucket, struct arena *arena, const char *prefix,
                            const char *before, struct err *err) MUST_USE;

/* Later cut-offs sort later. */
bool key_of_cutoff(const State__Cutoff *cutoff, struct key *out, struct err *err) MUST_USE;
bool key_prefix_of_cutoffs(const char *tenant, struct key *out, struct err *err) MUST_USE;
bool key_of_deletion(const Stored__Deletion *deletion, struct key *out, struct err *err) MUST_USE;
/* A key that has never been used. */
bool key_of_new_version(const Meta__Record *record, uint64_t epoch, struct key *out,
                        struct err *err) MUST_USE;
bool key_prefix_of_versions(const Meta__Record *record, struct key *out, struct err *err) MUST_USE;

/* True for the keys that are garbage unless the index names them: segments, blocks and versions
 * of records. */
bool collectable_key_epoch(const char *key, uint64_t *epoch) MUST_USE;
