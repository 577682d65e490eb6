/* ListObjects, InspectObject and Verify. A token is the last key that was dealt with. */
#include "common/base/hash.h"
#include "common/service/stored_object.h"
#include "services/query-frontend/admin/admin.h"

#define VERIFY_PAGE_OBJECTS 100
#define VERIFY_STEP_NS NS_PER_SECOND
#define CHECK_TIMEOUT_NS (10 * NS_PER_MINUTE)
#define CHECK_ATTEMPTS 6
/* Sorts after every key. */
#define TOKEN_OBJECTS_DONE "~"

static Meta__ListObjectsResponse *list(struct request *request, const char *after, uint32_t limit,
                                       struct err *err)
{
    Meta__ListObjectsRequest page = META__LIST_OBJECTS_REQUEST__INIT;
    page.after = (char *)after;
    page.limit = limit;
    return admin_ask_metastore(request, METASTORE_SERVICE "ListObjects", &page,
                               &meta__list_objects_response__descriptor, err);
}

static void *refused(struct arena *arena, struct err *err)
{
    arena_describe_failure(arena, err);
    return NULL;
}

void *admin_list_objects(struct request *request, struct err *err)
{
    const Meta__ListObjectsResponse *page =
        list(request, ((Admin__ListObjectsRequest *)request->message)->token, 0, err);
    if (!page)
        return NULL;
    Admin__ListObjectsResponse *out = ARENA_NEW(request->arena, Admin__ListObjectsResponse);
    if (!out)
        return refused(request->arena, err);
    admin__list_objects_response__init(out);
    out->done = !page->more;
    if (!(out->objects = ARENA_ARRAY(request->arena, Admin__StoredObject *, page->n_objects)))
        return refused(request->arena, err);
    for (size_t i = 0; i < page->n_objects; i++) {
        if (!(out->objects[out->n_objects++] =
                  stored_object_describe(request->arena, page->objects[i])))
            return refused(request->arena, err);
        out->token = page->objects[i]->key;
    }
    return out;
}

static void *check(struct request *request, struct arena *arena, const Stored__Object *entry,
                   struct err *err)
{
    struct frontend *frontend = request->state;
    struct rpc_call call = {
        .path = "/flarestack.backend.v1.BackendService/Check",
        .message = entry,
        .output = &admin__inspect_object_response__descriptor,
        .arena = arena,
        .parent = request,
        .deadline_ns = MIN(request->deadline_ns, clock_monotonic_ns() + CHECK_TIMEOUT_NS),
        .key = hash_bytes(bytes_of(entry->key), 0),
        .attempts = CHECK_ATTEMPTS,
    };
    return rpc_wait(frontend->context->query_backends, &call, err) ? call.reply : NULL;
}

void *admin_inspect_object(struct request *request, struct err *err)
{
    Stored__Object named = STORED__OBJECT__INIT;
    named.key = ((Admin__InspectObjectRequest *)request->message)->key;
    return check(request, request->arena, &named, err);
}

/* Compaction may have replaced it since it was listed. */
static bool is_still_listed(struct request *request, const char *key, bool *listed, struct err *err)
{
    char *just_before = arena_printf(request->arena, "%s~", key);
    if (!just_before)
        return arena_error(request->arena, err);
    just_before[strlen(key) - 1]--;
    const Meta__ListObjectsResponse *page = list(request, just_before, 1, err);
    *listed = page && page->n_objects && strcmp(page->objects[0]->key, key) == 0;
    return page != NULL;
}

static bool is_sound(struct request *request, const Stored__Object *entry, struct err *problem)
{
    SCOPED_ARENA struct arena scratch = arena_child(request->arena);
    return check(request, &scratch, entry, problem) != NULL;
}

static bool verify_one(struct request *request, const Stored__Object *entry,
                       Admin__VerifyResponse *out, struct err *err)
{
    out->token = entry->key;
    out->objects++;
    out->bytes += entry->size;
    if (is_sound(request, entry, err))
        return true;
    bool listed = true;
    if (err->code == ERR_NOT_FOUND) {
        if (!is_still_listed(request, entry->key, &listed, err))
            return false;
        err_format(err, ERR_CORRUPT, "%s is in the index but not in the bucket", entry->key);
    }
    if (err->code != ERR_CORRUPT && err->code != ERR_UNIMPLEMENTED && err->code != ERR_LIMIT)
        return false;
    Admin__ObjectProblem *problem = ARENA_NEW(request->arena, Admin__ObjectProblem);
    char *message = arena_string(request->arena, bytes_of(err->message));
    if (!problem || !message)
        return arena_error(request->arena, err);
    admin__object_problem__init(problem);
    problem->key = entry->key;
    problem->message = message;
    if (listed)
        out->problems[out->n_problems++] = problem;
    return true;
}

static bool count_objects(struct request *request, Admin__VerifyResponse *out, struct err *err)
{
    const Admin__InspectIndexResponse *index =
        admin_ask_metastore(request, METASTORE_ADMIN_SERVICE "InspectIndex",
                            &(Admin__InspectIndexRequest)ADMIN__INSPECT_INDEX_REQUEST__INIT,
                            &admin__inspect_index_response__descriptor, err);
    if (index)
        out->total_objects = index->segments + index->blocks;
    return index != NULL;
}

static bool verify_page(struct request *request, const char *after, Admin__VerifyResponse *out,
                        struct err *err)
{
    int64_t until_ns = clock_monotonic_ns() + VERIFY_STEP_NS;
    const Meta__ListObjectsResponse *page = list(request, after, VERIFY_PAGE_OBJECTS, err);
    if (!page || (!after[0] && !count_objects(request, out, err)))
        return false;
    if (!(out->problems = ARENA_ARRAY(request->arena, Admin__ObjectProblem *, page->n_objects)))
        return arena_error(request->arena, err);
    for (size_t i = 0; i < page->n_objects && (i == 0 || clock_monotonic_ns() < until_ns); i++)
        if (!verify_one(request, page->objects[i], out, err))
            return false;
    if (out->objects == page->n_objects && !page->more)
        out->token = TOKEN_OBJECTS_DONE;
    return true;
}

void *admin_verify(struct request *request, struct err *err)
{
    const Admin__VerifyRequest *wanted = request->message;
    Admin__VerifyResponse *out;
    if (strcmp(wanted->token, TOKEN_OBJECTS_DONE) == 0) {
        out = admin_ask_metastore(request, METASTORE_ADMIN_SERVICE "Audit", wanted,
                                  &admin__verify_response__descriptor, err);
        if (out)
            out->done = true;
        return out;
    }
    if (!(out = ARENA_NEW(request->arena, Admin__VerifyResponse)))
        return refused(request->arena, err);
    admin__verify_response__init(out);
    return verify_page(request, wanted->token, out, err) ? out : NULL;
}
