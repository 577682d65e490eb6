#include "cli/command.h"

extern const struct command admin_settle_command;
extern const struct command admin_delete_command;
extern const struct command admin_inspect_command;
extern const struct command admin_verify_command;
extern const struct command admin_rebuild_command;
extern const struct command admin_backup_command;
extern const struct command admin_restore_command;
extern const struct command admin_cluster_status_command;
extern const struct command admin_cluster_add_command;
extern const struct command admin_cluster_remove_command;
extern const struct command admin_cluster_transfer_command;
extern const struct command admin_cluster_recover_command;
extern const struct command admin_tenant_list_command;
extern const struct command admin_tenant_delete_command;
extern const struct command serve_command;
extern const struct command services_command;
extern const struct command labels_command;
extern const struct command top_command;
extern const struct command tree_command;
extern const struct command series_command;
extern const struct command search_command;
extern const struct command diff_command;
extern const struct command regressions_command;
extern const struct command check_command;
extern const struct command cost_command;
extern const struct command leaks_command;
extern const struct command export_command;
extern const struct command pgo_command;
extern const struct command upload_command;
extern const struct command ready_command;
extern const struct command token_create_command;
extern const struct command token_list_command;
extern const struct command token_revoke_command;
extern const struct command symbols_upload_command;
extern const struct command symbols_list_command;
extern const struct command symbols_missing_command;
extern const struct command symbols_delete_command;
extern const struct command completion_command;

const struct command *const commands[] = {
    &serve_command,
    &services_command,
    &labels_command,
    &top_command,
    &tree_command,
    &series_command,
    &search_command,
    &diff_command,
    &regressions_command,
    &check_command,
    &cost_command,
    &leaks_command,
    &export_command,
    &pgo_command,
    &upload_command,
    &symbols_upload_command,
    &symbols_list_command,
    &symbols_missing_command,
    &symbols_delete_command,
    &admin_settle_command,
    &admin_delete_command,
    &admin_inspect_command,
    &admin_verify_command,
    &admin_rebuild_command,
    &admin_backup_command,
    &admin_restore_command,
    &admin_cluster_status_command,
    &admin_cluster_add_command,
    &admin_cluster_remove_command,
    &admin_cluster_transfer_command,
    &admin_cluster_recover_command,
    &admin_tenant_list_command,
    &admin_tenant_delete_command,
    &ready_command,
    &token_create_command,
    &token_list_command,
    &token_revoke_command,
    &completion_command,
};

const size_t command_count = COUNT_OF(commands);
