#include "scraper/page.h"

#include "common/base/sort.h"
#include "scraper/packed.h"

static enum row_state state_of(struct claim claim)
{
    static const enum row_state by_health[] = {
        [HEALTH_UNKNOWN] = ROW_UNKNOWN, [HEALTH_UP] = ROW_UP, [HEALTH_DOWN] = ROW_DOWN};
    if (claim.target)
        return by_health[claim.target->health];
    return claim.fate == ENDPOINT_INVALID ? ROW_DOWN : ROW_DROPPED;
}

static bool list_group(struct page *page, struct arena *arena, const struct job *job,
                       const struct group *group, page_rows *out)
{
    struct reader packed = reader_of((struct bytes){group->packed, group->packed_size});
    for (size_t at = 0; at < group->claim_count;) {
        VEC_EACH(profile, &job->profiles) {
            struct claim claim = group->claims[at++];
            if (claim.target && claim.target->listed == page->listings)
                continue;
            if (claim.target)
                claim.target->listed = page->listings;
            if (!VEC_PUSH(arena, out, (struct row){job, profile, claim, packed, state_of(claim)}))
                return false;
        }
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        struct labels skipped;
        if (!packed_next(&packed, &scratch, &skipped))
            return false;
    }
    return true;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = strcmp(a->job->name, b->job->name);
    if (!order)
        order = COMPARE(a->state, b->state);
    return order ? order
                 : strcmp(a->claim.target ? a->claim.target->url : "",
                          b->claim.target ? b->claim.target->url : "");
}

bool page_list(struct page *page, struct arena *arena, page_rows *out)
{
    page->listings++;
    KEYED_EACH(struct source, source, &page->roster->sources)
        KEYED_EACH(struct group, group, &source->groups)
            if (!list_group(page, arena, source->job, group, out))
                return false;
    SORT(out->items, out->count, compare_rows);
    return true;
}

static bool may_be_secret(const struct label *label)
{
    if (bytes_has_prefix(label->name, LABEL_PARAM_PREFIX))
        return !http_parameter_is_public(
            bytes_slice(label->name, LABEL_PARAM_PREFIX.size, SIZE_MAX));
    if (bytes_equal(label->name, LABEL_ADDRESS))
        return bytes_find(label->value, BYTES("@")) != SIZE_MAX ||
               bytes_find(label->value, BYTES("?")) != SIZE_MAX;
    /* kubectl keeps the whole manifest there, environment and all. */
    return bytes_has_suffix(label->name, BYTES("annotation_kubectl_kubernetes_io_last_applied_"
                                               "configuration"));
}

bool page_describe(const struct page *page, struct arena *arena, const struct row *row,
                   struct row_text *out)
{
    *out = (struct row_text){"", "", ""};
    struct reader packed = row->packed;
    struct labels discovered;
    if (!packed_next(&packed, arena, &discovered) ||
        !endpoint_initial_labels(arena, row->job, row->profile, discovered, &out->before))
        return false;
    for (size_t i = 0; i < out->before.count; i++)
        if (may_be_secret(&out->before.items[i]))
            ((struct label *)out->before.items)[i].value = BYTES("REDACTED");

    const struct target *target = row->claim.target;
    if (target) {
        packed = reader_of(target->packed_labels);
        out->error = target->error ? target->error : "";
        out->hint = target->hint ? target->hint : "";
        out->url = http_url_redact(arena, target->url);
        return out->url && packed_next(&packed, arena, &out->after) &&
               labels_with(arena, out->after, BYTES("__name__"), bytes_of(target->type_name),
                           &out->after) &&
               labels_with(arena, out->after, BYTES("__tenant_id__"), bytes_of(target->tenant),
                           &out->after);
    }
    if (row->claim.fate != ENDPOINT_INVALID) {
        out->hint = row->claim.fate == ENDPOINT_DROPPED ? "A relabeling rule drops it."
                                                        : "Another replica scrapes it.";
        return true;
    }
    struct endpoint endpoint;
    struct err err = {0};
    endpoint_make(arena, &page->roster->rules, row->job, row->profile, discovered, &endpoint, &err);
    out->error = arena_string(arena, bytes_of(err.message));
    return out->error;
}

void page_reply(struct request *request, const char *content_type, const struct buffer *body)
{
    struct bytes text;
    struct err err;
    request_add_header(request, "cache-control", "no-store");
    request_add_header(request, "x-content-type-options", "nosniff");
    request_add_header(request, "content-security-policy",
                       "default-src 'none'; style-src 'unsafe-inline'");
    if (buffer_finish(body, &text, &err))
        request_reply_http(request, 200, content_type, text);
    else
        request_fail(request, &err);
}

bool page_mount(struct page *page, struct arena *arena, const struct service_context *context,
                const char *prefix, struct err *err)
{
    static const struct route templates[] = {
        {ROUTE_HTTP("GET", "/"), page_html_handle, ACCESS_ADMIN, TENANT_NONE, "Show the targets."},
        {ROUTE_HTTP("GET", "/targets"), page_html_handle, ACCESS_ADMIN, TENANT_NONE,
         "Show the targets."},
        {ROUTE_HTTP("GET", "/api/targets"), page_json_handle, ACCESS_ADMIN, TENANT_NONE,
         "List the targets."},
    };
    struct route *routes = ARENA_ARRAY(arena, struct route, COUNT_OF(templates));
    for (size_t i = 0; i < COUNT_OF(templates); i++) {
        const char *path = arena_printf(arena, "%s%s", prefix, templates[i].path);
        if (!routes || !path)
            return arena_error(arena, err);
        routes[i] = templates[i];
        routes[i].path = path;
        routes[i].body_limit_bytes = KIB;
    }
    struct mount mount = {routes, COUNT_OF(templates), page, NULL, context->budget};
    return router_mount(context->router, &mount, err);
}
