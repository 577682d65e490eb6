"""Each clause of the rules that keep the promises, the edit that switches it off, and the case
that must then fail. `make test-rules` applies them, one at a time, to a copy of one source file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Clause:
    """`case` is FILE::TEST, with the file below tests/unit or tests/e2e, or in the UI's tests."""

    name: str
    source: str
    on: str
    off: str
    case: str


META = "services/metastore/"
STATE = "metastore/state_test.c::"
STORAGE = "block/storage_test.c::"
DELETION = "test_admin.py::test_a_deletion_hides_at_once_erases_later_and_catches_late_arrivals"
BUCKET_FIRST = "test_admin.py::test_nothing_is_hidden_before_the_bucket_knows"
BACKUP = "test_rebuild.py::test_a_restored_backup_catches_up_with_the_bucket_first"
COMPLETE_SET = "test_rebuild.py::test_only_a_complete_set_of_outputs_replaces_its_sources"
COLLECTED = "test_recovery.py::test_a_segment_that_was_collected_before_its_commit_is_stored_again"

CLAUSES = [
    Clause(
        "1-keys-are-never-reused",
        "common/bucket/keys.c",
        "random_u64(),\n             random_u64());",
        "(uint64_t)1, (uint64_t)1);",
        "test_rebuild.py::test_outputs_whose_sources_and_siblings_are_gone_are_kept",
    ),
    Clause(
        "1-keys-carry-their-epoch",
        "common/bucket/keys.c",
        "key_new_set(epoch, stpcpy",
        "key_new_set(1, stpcpy",
        "bucket/keys_test.c::segments_are_unique_and_sort_by_epoch",
    ),
    Clause(
        "1-orphans-are-of-closed-epochs",
        META + "apply_objects.c",
        "&epoch) || epoch > apply->header->closed_epoch ||",
        "&epoch) ||",
        STATE + "only_unused_keys_of_closed_epochs_are_orphans",
    ),
    Clause(
        "1-a-running-job-keeps-its-epoch-open",
        META + "apply_objects.c",
        "oldest_open - 1",
        "header->epoch - 1",
        STATE + "running_job_keeps_its_epoch_open",
    ),
    Clause(
        "1-a-closed-epoch-commits-nothing",
        META + "apply_objects.c",
        "object->epoch <= apply->header->closed_epoch ||",
        "",
        COLLECTED,
    ),
    Clause(
        "1-a-refused-commit-is-not-acknowledged",
        "services/segment-writer/store.c",
        "result == META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED",
        "true",
        COLLECTED,
    ),
    Clause(
        "1-a-tombstoned-key-commits-nothing",
        META + "apply_objects.c",
        "if (apply_key_is_dead(apply, object->key, object->epoch))",
        "if (false)",
        STATE + "commit_of_a_compacted_key_adds_nothing_even_once_it_is_deleted",
    ),
    Clause(
        "2-an-empty-metastore-refuses",
        META + "standing.c",
        "    if (!header.cluster_id[0])\n",
        "    if (!header.cluster_id[0])\n        return true;\n    if (false)\n",
        "test_rebuild.py::test_a_wiped_metastore_refuses_until_a_rebuild_gives_the_same_answers",
    ),
    Clause(
        "2-another-clusters-metastore-refuses",
        META + "standing.c",
        "    if (!same)\n",
        "    if (!same)\n        return true;\n    if (false)\n",
        "test_recovery.py::test_another_clusters_index_gives_no_answer",
    ),
    Clause(
        "2-a-displaced-metastore-stops",
        META + "standing.c",
        "if (!progress.index_id || progress.index_id == header.index_id)",
        "if (true)",
        "test_rebuild.py::test_a_metastore_stops_when_another_takes_its_bucket_over",
    ),
    Clause(
        "2-an-old-backup-rebuilds",
        META + "standing.c",
        "progress.sequence > (uint64_t)header.sequence",
        "false",
        BACKUP + "[True]",
    ),
    Clause(
        "2-a-recent-backup-adopts-segments",
        META + "standing.c",
        "view.has_followed",
        "true",
        BACKUP + "[False]",
    ),
    Clause(
        "2-a-lost-disk-means-a-new-id",
        META + "members_own.c",
        "random_u64() >> 1 >> MEMBER_SLOT_BITS",
        "(uint64_t)1",
        "test_recovery.py::test_a_replica_that_lost_its_disk_cannot_vote_an_entry_away",
    ),
    Clause(
        "2-a-new-member-has-no-vote-at-first",
        META + "members_own.c",
        "activate(self, NULL, 0);",
        "activate(self, peer->members, peer->n_members);",
        "test_recovery.py::test_a_replica_has_no_vote_until_it_has_caught_up",
    ),
    Clause(
        "3-outputs-name-their-set",
        "services/compaction-worker/outputs.c",
        "last = replaces != NULL;",
        "last = true;",
        "compaction-worker/job_test.c::each_tenant_and_window_gets_a_block",
    ),
    Clause(
        "3-a-rebuild-needs-a-complete-set",
        META + "rebuild.c",
        "WHERE last_ordinal + 1 = (SELECT",
        "WHERE 0 <= (SELECT",
        COMPLETE_SET + "[0]",
    ),
    Clause(
        "3-a-swap-needs-a-complete-set",
        META + "apply_jobs.c",
        "!check_lineage(apply, &job, end, i) ||",
        "",
        STATE + "swap_needs_a_complete_set_that_replaces_only_its_sources",
    ),
    Clause(
        "3-a-swap-needs-live-sources",
        META + "apply_jobs.c",
        "WHERE key = ? AND job = 0 AND tenant >= 0",
        "WHERE key = ? AND tenant >= 0",
        STATE + "source_is_in_one_job_at_a_time_and_never_after_its_swap",
    ),
    Clause(
        "3-a-swap-needs-the-lease",
        META + "apply_jobs.c",
        "AND j.token = ? GROUP",
        "AND ? IS NOT NULL GROUP",
        STATE + "worker_that_lost_its_lease_is_fenced_off",
    ),
    Clause(
        "4-a-sum-is-checked-for-copies",
        "common/block/scan_plan.c",
        "p->duplicate_hour[index] <= hour &&",
        "",
        STORAGE + "a_retry_of_summed_rows_counts_once",
    ),
    Clause(
        "4-a-query-counts-copies-once",
        "common/block/scan_marks.c",
        "all[end].identity == all[start].identity",
        "false",
        STORAGE + "random_histories_answer_as_the_model_does",
    ),
    Clause(
        "4-a-merge-keeps-one-copy",
        "common/block/merge_pass.c",
        "(unsigned)(id < known)",
        "0u",
        STORAGE + "random_histories_answer_as_the_model_does",
    ),
    Clause(
        "4-a-merge-splits-between-timestamps",
        "common/block/merge.c",
        "    if (is_instant(extent.range) ||\n",
        "    if (work.count > 1 ||\n",
        STORAGE + "a_merge_without_room_splits_by_time",
    ),
    Clause(
        "4-a-query-splits-between-timestamps",
        "services/query-frontend/engine/plan.c",
        "!is_first && range.from_ns < last->range.to_ns",
        "!is_first && range.from_ns + 1 < last->range.to_ns",
        "query-frontend/plan_test.c::each_row_is_read_once_beside_all_its_copies",
    ),
    Clause(
        "5-a-deletion-is-bounded",
        "services/query-frontend/admin/deletion.c",
        "wanted->from_ns <= 0 || ",
        "",
        "test_admin.py::test_a_deletion_that_is_not_spelt_out_is_refused",
    ),
    Clause(
        "5-a-deletion-reaches-the-bucket-first",
        META + "deletions.c",
        "!core_put_file(core, key.text, &file, err) ||",
        "",
        BUCKET_FIRST,
    ),
    Clause(
        "5-a-cutoff-reaches-the-bucket-first",
        META + "retention.c",
        "core_put_file(core, key.text, &file, err) &&",
        "",
        BUCKET_FIRST,
    ),
    Clause(
        "5-a-deletion-hides-later-arrivals",
        META + "apply_objects.c",
        "object->level ? object->last_deletion : 0",
        'object->level ? (int64_t)object->last_deletion : DB_NUMBER(apply->db, 0, "SELECT count(*)'
        ' FROM deletions")',
        DELETION,
    ),
    Clause(
        "5-a-cutoff-hides-later-arrivals",
        META + "lookup.c",
        'return DB_NUMBER(db, NO_CUTOFF, "SELECT cutoff FROM tenants WHERE name = ?"',
        'return DB_NUMBER(db, NO_CUTOFF, "SELECT cutoff FROM tenants WHERE 0 AND name = ?"',
        "test_recovery.py::test_a_segment_that_is_committed_after_a_cutoff_stays_hidden",
    ),
    Clause(
        "5-an-object-records-its-last-deletion",
        "services/compaction-worker/outputs.c",
        "= destination.last_deletion;\n    object->lineage",
        "= destination.last_deletion + 1;\n    object->lineage",
        DELETION,
    ),
    Clause(
        "5-a-sum-that-a-deletion-touches-is-unused",
        "common/block/scan_plan.c",
        "erasures_reach(&scanned->erasures, index, column, sum->range) == REACH_NONE",
        "true",
        STORAGE + "random_histories_answer_as_the_model_does",
    ),
    Clause(
        "5-a-rewrite-drops-unused-strings",
        "common/block/merge_pass.c",
        "bool whole = !in->erasures.count &&",
        "bool whole =",
        DELETION,
    ),
    Clause(
        "5-retention-pauses-while-clocks-disagree",
        META + "retention.c",
        "members_check_clocks(core->members, err) &&",
        "",
        "test_metastore.py::test_retention_pauses_while_the_clocks_disagree",
    ),
    Clause(
        "6-a-stored-sum-is-checked-for-overflow",
        "common/block/adder.c",
        "run->fits = !overflow &&",
        "run->fits =",
        STORAGE + "rows_too_large_to_add_up_get_no_sum",
    ),
    Clause(
        "6-an-answer-is-checked-for-overflow",
        "common/profile/tally.c",
        "if (!divisor || sum",
        "if (!divisor) return true; if (sum",
        "test_query_engine.py::test_a_total_past_64_bits_is_an_error",
    ),
    Clause(
        "6-json-keeps-large-integers",
        "common/net/json_write.c",
        "json_put_i64(out, *(const int64_t *)at);",
        "json_put_i64(out, (int64_t)(double)*(const int64_t *)at);",
        "net/codecs_test.c::json_takes_every_spelling_and_gives_one",
    ),
    Clause(
        "6-the-ui-keeps-large-integers",
        "services/query-frontend/ui/src/lib/format.ts",
        "grouped.format(BigInt(value ?? 0))",
        "grouped.format(Number(value ?? 0))",
        "trouble.test.ts::deep stacks, long names and huge values are shown right",
    ),
    Clause(
        "7-rpcs-are-versioned",
        "services/query-backend/query.c",
        "request->version > UNIT_VERSION",
        "false",
        "test_recovery.py::test_a_backend_refuses_a_unit_of_a_later_version",
    ),
    Clause(
        "7-raft-entries-are-versioned",
        META + "state.c",
        "version != ENTRY_VERSION",
        "false",
        STATE + "entry_may_gain_fields_but_not_a_version_or_a_command",
    ),
    Clause(
        "7-an-unknown-command-is-not-skipped",
        META + "state.c",
        "command->kind_case == STATE__COMMAND__KIND__NOT_SET",
        "false",
        STATE + "entry_may_gain_fields_but_not_a_version_or_a_command",
    ),
    Clause(
        "7-the-schema-is-versioned",
        META + "state.c",
        "version != SCHEMA_VERSION",
        "false",
        STATE + "snapshot_of_a_newer_schema_is_refused_by_name",
    ),
]
