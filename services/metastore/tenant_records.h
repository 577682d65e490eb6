/* tenant_records.h: tenant records and deletions. Each change reaches the bucket before the index.
 * For a leader that has caught up. */
#pragma once

#include "services/metastore/core.h"

bool tenant_records_get(struct core *core, struct arena *arena,
                        const Meta__GetRecordRequest *request, Meta__GetRecordResponse *out,
                        struct err *err) MUST_USE;
bool tenant_records_list(struct core *core, struct arena *arena,
                         const Meta__ListRecordsRequest *request, Meta__ListRecordsResponse *out,
                         struct err *err) MUST_USE;
bool tenant_records_put(struct core *core, const Meta__PutRecordRequest *request,
                        Meta__PutRecordResponse *out, struct err *err) MUST_USE;
bool tenant_records_delete(struct core *core, const Meta__DeleteRecordRequest *request,
                           struct err *err) MUST_USE;
/* For a caller that holds the records' lock, with a record that needs no check. */
bool tenant_records_put_locked(struct core *core, Meta__Record *record, struct err *err) MUST_USE;
bool tenant_records_delete_locked(struct core *core, Meta__Record *record, struct err *err)
    MUST_USE;
/* Drops those whose time has come. */
bool tenant_records_expire(struct core *core, struct err *err) MUST_USE;

/* Fails with ERR_INVALID unless the index can hold it. */
bool tenant_records_check(const Meta__Record *record, struct err *err) MUST_USE;
/* The record as the index holds it: without its value, if that is large. */
Meta__Record tenant_records_for_index(const Meta__Record *record);

/* tenant_records_audit.c: reads every file that the index relies on, and lists those that are bad.
 */
bool tenant_records_audit(struct core *core, struct arena *arena, Admin__VerifyResponse *out,
                          struct err *err) MUST_USE;

/* deletions.c */

/* Sets the ID and the creation time. */
bool deletions_add(struct core *core, Stored__Deletion *deletion, struct err *err) MUST_USE;
/* Completes those that an earlier leader or a failed write left with an ID but no effect. */
bool deletions_finish(struct core *core, struct err *err) MUST_USE;
bool deletions_check(struct arena *arena, const Stored__Deletion *deletion, struct err *err)
    MUST_USE;
