/* `flarestack admin delete`. Nothing has a default, so that nothing is deleted by omission. */
#include <inttypes.h>

#include "cli/admin.h"
#include "cli/table.h"
#include "common/base/units.h"

struct delete_config {
    const char *selector;
    const char *from;
    const char *to;
    bool dry_run;
};

static const struct flag flags[] = {
    {"selector", FLAG_STRING(struct delete_config, selector), NULL,
     "Which samples, by series labels, sample labels and __profile_type__. {} is all of them.",
     "SELECTOR", .required = true},
    {"from", FLAG_STRING(struct delete_config, from), NULL,
     "The start: Unix seconds, RFC 3339, a date or now-1h.", "TIME", .required = true},
    {"to", FLAG_STRING(struct delete_config, to), NULL,
     "The end, which is not included. Samples in the range that arrive later are deleted too.",
     "TIME", .required = true},
    {"dry-run", FLAG_BOOL(struct delete_config, dry_run), NULL, "Only show what would be deleted."},
};

static bool print_matches(struct arena *arena, const Admin__DeleteProfilesResponse *response,
                          struct err *err)
{
    struct table table = table_begin(arena, "SERVICE\tTYPE\t>PROFILES\t>TOTAL");
    for (size_t i = 0; i < response->n_matches; i++) {
        const Admin__DeletedProfiles *match = response->matches[i];
        table_cell(&table, STYLE_PLAIN, "%s", match->service);
        table_cell(&table, STYLE_PLAIN, "%s", match->type);
        table_cell(&table, STYLE_PLAIN, "%" PRIu64, match->profiles);
        table_cell(&table, STYLE_PLAIN, "%" PRId64, match->total);
    }
    if (response->n_matches && !admin_print_table(arena, &table, err))
        return false;
    puts(response->n_matches ? "This was a dry run: nothing was deleted." : "Nothing matches.");
    return true;
}

static bool delete_run(struct invocation *invocation, struct err *err)
{
    const struct delete_config *config = invocation->config;
    int64_t now_ns = clock_now_ns();
    Admin__DeleteProfilesRequest request = ADMIN__DELETE_PROFILES_REQUEST__INIT;
    request.selector = (char *)config->selector;
    request.dry_run = config->dry_run;
    if (!units_parse_time(bytes_of(config->from), now_ns, &request.from_ns, err))
        return err_wrap(err, "--from");
    if (!units_parse_time(bytes_of(config->to), now_ns, &request.to_ns, err))
        return err_wrap(err, "--to");
    /* The API takes 0 for a start that was left out. Here it was meant. */
    if (request.from_ns == 0)
        request.from_ns = 1;
    const Admin__DeleteProfilesResponse *response =
        admin_call(invocation, invocation->arena, "DeleteProfiles", &request,
                   &admin__delete_profiles_response__descriptor, err);
    if (!response)
        return false;
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, response, err);
    if (config->dry_run)
        return print_matches(invocation->arena, response, err);
    printf("Deletion %" PRIu64 " hides the matching samples from %s to %s.\n"
           "Compaction is erasing them. To wait for that: flarestack admin settle%s\n",
           response->deletion_id, TIME_TEXT(request.from_ns), TIME_TEXT(request.to_ns),
           command_client_arguments(invocation));
    return true;
}

const struct command admin_delete_command = {
    .name = "admin delete",
    .summary = "Hide a tenant's samples at once, and have them erased. It cannot be undone.",
    .examples = "flarestack admin delete --selector '{service_name=\"shop\"}' --from 2026-01-01 "
                "--to now --dry-run",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct delete_config),
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = delete_run,
};
