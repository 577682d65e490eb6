/* `flarestack admin inspect`: the index, its objects, or one object. */
#include <inttypes.h>

#include "cli/admin.h"
#include "cli/table.h"
#include "common/base/units.h"

struct inspect_config {
    bool objects;
};

static const struct flag flags[] = {
    {"objects", FLAG_BOOL(struct inspect_config, objects), NULL,
     "List every object. As JSON, each is a line."},
};

static bool print_tenants(struct arena *arena, const Admin__InspectIndexResponse *index,
                          struct err *err)
{
    struct table tenants =
        table_begin(arena, "TENANT\t>OBJECTS\t>SIZE\tFIRST\tLAST\tEXPIRED BEFORE");
    struct table deletions = table_begin(arena, "TENANT\t>DELETION\tFROM\tTO\tSELECTOR");
    size_t deletion_count = 0;
    for (size_t i = 0; i < index->n_tenants; i++) {
        const Admin__StoredTenant *tenant = index->tenants[i];
        table_cell(&tenants, STYLE_PLAIN, "%s", tenant->tenant);
        table_cell(&tenants, STYLE_PLAIN, "%" PRIu64, tenant->objects);
        table_cell(&tenants, STYLE_PLAIN, "%s", SIZE_TEXT(tenant->bytes));
        table_cell(&tenants, STYLE_PLAIN, "%s",
                   tenant->objects ? TIME_TEXT(tenant->min_time_ns) : "");
        table_cell(&tenants, STYLE_PLAIN, "%s",
                   tenant->objects ? TIME_TEXT(tenant->max_time_ns) : "");
        table_cell(&tenants, STYLE_PLAIN, "%s",
                   tenant->cutoff_ns ? TIME_TEXT(tenant->cutoff_ns) : "");
        for (size_t j = 0; j < tenant->n_deletions; j++, deletion_count++) {
            const Admin__StoredDeletion *deletion = tenant->deletions[j];
            table_cell(&deletions, STYLE_PLAIN, "%s", tenant->tenant);
            table_cell(&deletions, STYLE_PLAIN, "%" PRIu64, deletion->id);
            table_cell(&deletions, STYLE_PLAIN, "%s", TIME_TEXT(deletion->from_ns));
            table_cell(&deletions, STYLE_PLAIN, "%s", TIME_TEXT(deletion->to_ns));
            table_cell(&deletions, STYLE_PLAIN, "%s", deletion->selector);
        }
    }
    return (!index->n_tenants || (putchar('\n') && admin_print_table(arena, &tenants, err))) &&
           (!deletion_count || (putchar('\n') && admin_print_table(arena, &deletions, err)));
}

static bool inspect_index(struct invocation *invocation, struct err *err)
{
    Admin__InspectIndexRequest request = ADMIN__INSPECT_INDEX_REQUEST__INIT;
    const Admin__InspectIndexResponse *index =
        admin_call(invocation, invocation->arena, "InspectIndex", &request,
                   &admin__inspect_index_response__descriptor, err);
    if (!index)
        return false;
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, index, err);
    printf("Cluster:   %.*s, epoch %" PRIu64 "\n",
           (int)strspn(index->cluster_id, "0123456789abcdef"), index->cluster_id, index->epoch);
    printf("Segments:  %" PRIu64 ", %s\n", index->segments, SIZE_TEXT(index->segment_bytes));
    printf("Blocks:    %" PRIu64 ", %s\n", index->blocks, SIZE_TEXT(index->block_bytes));
    printf("Index:     %s\n", SIZE_TEXT(index->index_bytes));
    printf("Under way: %s, %s to delete\n", COUNTED(index->running_jobs, "job"),
           COUNTED(index->objects_to_delete, "object"));
    if (!print_tenants(invocation->arena, index, err))
        return false;
    fflush(stdout);
    admin_print_problems(index->problems, index->n_problems);
    return true;
}

static void add_object(struct table *table, const Admin__StoredObject *object)
{
    uint64_t rows = 0;
    struct time_range times = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < object->n_datasets; i++) {
        rows += object->datasets[i]->rows;
        times.from_ns = MIN(times.from_ns, object->datasets[i]->min_time_ns);
        times.to_ns = MAX(times.to_ns, object->datasets[i]->max_time_ns);
    }
    table_cell(table, STYLE_PLAIN, "%" PRIu32, object->level);
    table_cell(table, STYLE_PLAIN, "%s", SIZE_TEXT(object->bytes));
    table_cell(table, STYLE_PLAIN, "%zu", object->n_datasets);
    table_cell(table, STYLE_PLAIN, "%" PRIu64, rows);
    table_cell(table, STYLE_PLAIN, "%s", TIME_TEXT(times.from_ns));
    table_cell(table, STYLE_PLAIN, "%s", TIME_TEXT(times.to_ns));
    table_cell(table, STYLE_PLAIN, "%s", object->key);
}

static bool list_objects(struct invocation *invocation, struct err *err)
{
    struct table table =
        table_begin(invocation->arena, ">LEVEL\t>SIZE\t>DATASETS\t>ROWS\tFIRST\tLAST\tKEY");
    bool json = admin_wants_json(invocation);
    size_t count = 0;
    Admin__ListObjectsRequest request = ADMIN__LIST_OBJECTS_REQUEST__INIT;
    for (bool done = false; !done;) {
        SCOPED_ARENA struct arena scratch = arena_child(invocation->arena);
        const Admin__ListObjectsResponse *page =
            admin_call(invocation, &scratch, "ListObjects", &request,
                       &admin__list_objects_response__descriptor, err);
        if (!page)
            return false;
        for (size_t i = 0; i < page->n_objects; i++, count++) {
            if (!json)
                add_object(&table, page->objects[i]);
            else if (!admin_print_json(&scratch, page->objects[i], err))
                return false;
        }
        done = page->done;
        if (!(request.token = arena_string(invocation->arena, bytes_of(page->token))))
            return arena_error(invocation->arena, err);
        if (!done && !json)
            admin_progress("Listing: %s", COUNTED(count, "object"));
    }
    admin_progress_end();
    if (!json && !count)
        puts("There are no objects.");
    return json || !count || admin_print_table(invocation->arena, &table, err);
}

static bool print_datasets(struct arena *arena, const Admin__StoredObject *object, struct err *err)
{
    struct table table =
        table_begin(arena, "TENANT\tSERVICE\t>SERIES\t>ROWS\t>SAMPLES\t>NODES\t>SIZE"
                           "\t>HEAD\t>SYMBOLS\t>ROW DATA\t>SAMPLE DATA\t>SUMS");
    for (size_t i = 0; i < object->n_datasets; i++) {
        const Admin__StoredDataset *dataset = object->datasets[i];
        const uint64_t counts[] = {dataset->series, dataset->rows, dataset->samples,
                                   dataset->nodes};
        const uint64_t sizes[] = {dataset->bytes,     dataset->head_bytes,   dataset->symbol_bytes,
                                  dataset->row_bytes, dataset->sample_bytes, dataset->sum_bytes};
        table_cell(&table, STYLE_PLAIN, "%s", dataset->tenant);
        table_cell(&table, STYLE_PLAIN, "%s", dataset->service);
        for (size_t j = 0; j < COUNT_OF(counts); j++)
            table_cell(&table, STYLE_PLAIN, "%" PRIu64, counts[j]);
        for (size_t j = 0; j < COUNT_OF(sizes); j++)
            table_cell(&table, STYLE_PLAIN, "%s", SIZE_TEXT(sizes[j]));
    }
    return admin_print_table(arena, &table, err);
}

static bool inspect_object(struct invocation *invocation, const char *key, struct err *err)
{
    Admin__InspectObjectRequest request = ADMIN__INSPECT_OBJECT_REQUEST__INIT;
    request.key = (char *)key;
    const Admin__InspectObjectResponse *response =
        admin_call(invocation, invocation->arena, "InspectObject", &request,
                   &admin__inspect_object_response__descriptor, err);
    if (!response)
        return false;
    const Admin__StoredObject *object = response->object;
    if (!object)
        return err_set(err, ERR_INTERNAL, "the server's answer is empty");
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, object, err);
    printf("A %s of %s, written at %s.\n", object->level ? "block" : "segment",
           SIZE_TEXT(object->bytes), TIME_TEXT(object->created_ns));
    if (object->n_replaces)
        printf("With its siblings it replaces %s.\n", COUNTED(object->n_replaces, "object"));
    putchar('\n');
    return print_datasets(invocation->arena, object, err);
}

static bool inspect_run(struct invocation *invocation, struct err *err)
{
    const struct inspect_config *config = invocation->config;
    if (invocation->arguments.count && config->objects)
        return err_set(err, ERR_INVALID, "give a key or --objects, not both");
    if (invocation->arguments.count)
        return inspect_object(invocation, invocation->arguments.items[0], err);
    return config->objects ? list_objects(invocation, err) : inspect_index(invocation, err);
}

const struct command admin_inspect_command = {
    .name = "admin inspect",
    .arguments = "[KEY]",
    .max_arguments = 1,
    .summary = "Show what is stored: in all, object by object, or inside one object.",
    .examples = "flarestack admin inspect\nflarestack admin inspect --objects",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct inspect_config),
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = inspect_run,
};
