/* DeleteProfiles. A dry run is a query for what the deletion would hide. */
#include "common/base/vec.h"
#include "common/profile/selector.h"
#include "services/query-frontend/admin/admin.h"

struct dry_run {
    struct engine *engine;
    struct engine_context context;
    struct selection selection;
    VEC(Admin__DeletedProfiles *) matches;
};

static bool add_type(struct dry_run *run, struct bytes type, struct err *err)
{
    struct arena *arena = run->context.arena;
    struct series_options options = {.group_by = {&LABEL_SERVICE, 1},
                                     .aggregation = AGGREGATE_AVERAGE};
    struct series_result result;
    run->selection.type_id = type;
    if (!engine_series(run->engine, &run->context, &run->selection, &options, &result, err))
        return false;
    for (const struct time_series *series = result.series; series < result.series + result.count;
         series++) {
        Admin__DeletedProfiles *match = ARENA_NEW(arena, Admin__DeletedProfiles);
        if (!match || !VEC_PUSH(arena, &run->matches, match))
            return arena_error(arena, err);
        admin__deleted_profiles__init(match);
        match->type = (char *)type.data;
        if (series->labels.count)
            match->service = (char *)series->labels.items[0].value.data;
        for (size_t i = 0; i < series->point_count; i++) {
            match->total += series->points[i].value;
            match->profiles += series->points[i].count;
        }
    }
    return true;
}

static bool find_matches(struct request *request, Admin__DeleteProfilesResponse *out,
                         struct err *err)
{
    const Admin__DeleteProfilesRequest *wanted = request->message;
    struct bytes selector = bytes_of(wanted->selector);
    struct dry_run run = {
        ((struct frontend *)request->state)->engine,
        engine_context_of(request),
        {.selectors = {&selector, 1},
         .range = {wanted->from_ns, wanted->to_ns},
         .include_stripped = true},
    };
    struct text_list types;
    if (!engine_label_values(run.engine, &run.context, &run.selection, BYTES("__profile_type__"),
                             &types, err))
        return false;
    for (size_t i = 0; i < types.count; i++)
        if (!add_type(&run, types.items[i], err))
            return false;
    out->matches = run.matches.items;
    out->n_matches = run.matches.count;
    return true;
}

static bool add_deletion(struct request *request, Admin__DeleteProfilesResponse *out,
                         struct err *err)
{
    const Admin__DeleteProfilesRequest *wanted = request->message;
    Stored__Deletion deletion = STORED__DELETION__INIT;
    deletion.tenant = (char *)request->tenant;
    deletion.selector = wanted->selector;
    deletion.from = wanted->from_ns;
    deletion.to = wanted->to_ns;
    const Stored__Deletion *added =
        admin_ask_metastore(request, METASTORE_ADMIN_SERVICE "AddDeletion", &deletion,
                            &stored__deletion__descriptor, err);
    if (added)
        out->deletion_id = added->id;
    return added != NULL;
}

/* A field that was left out, or misspelt in JSON, must never widen a deletion. */
static bool check_request(struct request *request, struct err *err)
{
    const Admin__DeleteProfilesRequest *wanted = request->message;
    struct selector selector;
    if (!bytes_trim(bytes_of(wanted->selector)).size)
        return err_set(err, ERR_INVALID, "a deletion needs a selector; {} selects everything");
    if (wanted->from_ns <= 0 || wanted->from_ns >= wanted->to_ns || wanted->to_ns == INT64_MAX)
        return err_set(err, ERR_INVALID, "a deletion needs a start after 1970, and a later end");
    return selector_parse(request->arena, bytes_of(wanted->selector), &selector, err);
}

void *admin_delete_profiles(struct request *request, struct err *err)
{
    const Admin__DeleteProfilesRequest *wanted = request->message;
    Admin__DeleteProfilesResponse *response =
        ARENA_NEW(request->arena, Admin__DeleteProfilesResponse);
    if (!response) {
        arena_describe_failure(request->arena, err);
        return NULL;
    }
    admin__delete_profiles_response__init(response);
    return check_request(request, err) &&
                   (wanted->dry_run ? find_matches : add_deletion)(request, response, err)
               ? response
               : NULL;
}
