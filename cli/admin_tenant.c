/* `flarestack admin tenant list` and `delete`. */
#include <inttypes.h>

#include "cli/admin.h"
#include "common/base/units.h"
#include "proto/flarestack/v1/operations.pb-c.h"

static bool print_tenants(struct arena *arena, Ops__Tenant *const *tenants, size_t count,
                          struct err *err)
{
    struct table table =
        table_begin(arena, "TENANT\t>SIZE\t>OBJECTS\t>RECORDS\tFIRST\tLAST\tSTATE");
    for (size_t i = 0; i < count; i++) {
        const Ops__Tenant *tenant = tenants[i];
        table_cell(&table, STYLE_PLAIN, "%s", tenant->tenant);
        table_cell(&table, STYLE_PLAIN, "%s", SIZE_TEXT(tenant->bytes));
        table_cell(&table, STYLE_PLAIN, "%" PRIu64, tenant->objects);
        table_cell(&table, STYLE_PLAIN, "%" PRIu64, tenant->records);
        table_cell(&table, STYLE_PLAIN, "%s",
                   tenant->objects ? TIME_TEXT(tenant->min_time_ns) : "");
        table_cell(&table, STYLE_PLAIN, "%s",
                   tenant->objects ? TIME_TEXT(tenant->max_time_ns) : "");
        table_cell(&table, STYLE_PLAIN, "%s", tenant->being_deleted ? "being deleted" : "");
    }
    return admin_print_table(arena, &table, err);
}

static bool list_run(struct invocation *invocation, struct err *err)
{
    Ops__ListTenantsRequest request = OPS__LIST_TENANTS_REQUEST__INIT;
    Ops__ListTenantsResponse all = OPS__LIST_TENANTS_RESPONSE__INIT;
    VEC(Ops__Tenant *) tenants = {0};
    while (!all.done) {
        const Ops__ListTenantsResponse *page =
            admin_operate(invocation, invocation->arena, "ListTenants", &request,
                          &ops__list_tenants_response__descriptor, err);
        if (!page)
            return false;
        for (size_t i = 0; i < page->n_tenants; i++)
            if (!VEC_PUSH(invocation->arena, &tenants, page->tenants[i]))
                return arena_error(invocation->arena, err);
        request.token = page->token;
        all.done = page->done;
    }
    all.tenants = tenants.items;
    all.n_tenants = tenants.count;
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, &all, err);
    if (tenants.count)
        return print_tenants(invocation->arena, tenants.items, tenants.count, err);
    puts("There are no tenants.");
    return true;
}

const struct command admin_tenant_list_command = {
    .name = "admin tenant list",
    .summary = "List the tenants, and what each has stored.",
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = list_run,
};

struct delete_config {
    bool yes;
};

static const struct flag delete_flags[] = {
    {"yes", FLAG_BOOL(struct delete_config, yes), NULL,
     "Go ahead. Without it, the command only shows what the tenant has, and exits with 1."},
};

static bool report_deletion(struct invocation *invocation, const Ops__DeleteTenantResponse *result,
                            bool deleted, struct err *err)
{
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, result, err);
    if (result->tenant && !print_tenants(invocation->arena, &result->tenant, 1, err))
        return false;
    if (deleted)
        printf("Deleted. Profiles from before %s are refused from now on.\n"
               "The stored ones are hidden, and are being erased. To wait for that: "
               "flarestack admin settle%s\n",
               TIME_TEXT(result->cutoff_ns), command_client_arguments(invocation));
    return true;
}

static bool delete_run(struct invocation *invocation, struct err *err)
{
    const struct delete_config *config = invocation->config;
    Ops__DeleteTenantRequest request = OPS__DELETE_TENANT_REQUEST__INIT;
    Ops__DeleteTenantResponse result = OPS__DELETE_TENANT_RESPONSE__INIT;
    request.tenant = (char *)invocation->arguments.items[0];
    request.dry_run = !config->yes;
    while (!result.done) {
        const Ops__DeleteTenantResponse *step =
            admin_operate(invocation, invocation->arena, "DeleteTenant", &request,
                          &ops__delete_tenant_response__descriptor, err);
        if (!step)
            return false;
        if (!result.tenant)
            result.tenant = step->tenant;
        result.done = step->done;
        result.cutoff_ns = step->cutoff_ns;
        request.token = step->token;
        if (!step->done)
            admin_progress("Deleting its records and symbols");
    }
    admin_progress_end();
    return report_deletion(invocation, &result, config->yes, err) &&
           (config->yes ||
            err_set(err, ERR_INVALID, "nothing was deleted. To erase all this, add --yes"));
}

const struct command admin_tenant_delete_command = {
    .name = "admin tenant delete",
    .arguments = "TENANT",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Erase a tenant's profiles, symbols and settings. It cannot be undone.",
    .examples = "flarestack admin tenant delete team-a --yes",
    .flags = delete_flags,
    .flag_count = COUNT_OF(delete_flags),
    .config_size = sizeof(struct delete_config),
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = delete_run,
};
