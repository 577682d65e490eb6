#include "services/query-frontend/v1/catalog.h"

#include <stdlib.h>

static int compare_texts(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

struct text_list text_list_distinct(struct bytes *items, size_t count)
{
    if (count)
        qsort(items, count, sizeof(*items), compare_texts);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || !bytes_equal(items[kept - 1], items[i]))
            items[kept++] = items[i];
    return (struct text_list){items, kept};
}

size_t text_list_find(struct text_list list, struct bytes text)
{
    const struct bytes *found =
        list.count ? bsearch(&text, list.items, list.count, sizeof(text), compare_texts) : NULL;
    return found ? (size_t)(found - list.items) : list.count;
}

bool catalog_types(struct arena *arena, struct catalog catalog, struct text_list *out)
{
    struct intern ids = {.arena = arena};
    uint32_t id;
    for (size_t i = 0; i < catalog.count; i++)
        for (size_t k = 0; k < catalog.services[i]->n_types; k++)
            if (!intern_borrow(&ids, bytes_of(catalog.services[i]->types[k]), &id))
                return false;
    *out = text_list_distinct(ids.keys.items, ids.keys.count);
    return true;
}

bool catalog_names(struct arena *arena, struct catalog catalog, struct text_list *out)
{
    struct bytes *names = ARENA_ARRAY(arena, struct bytes, catalog.count);
    for (size_t i = 0; names && i < catalog.count; i++)
        names[i] = bytes_of(catalog.services[i]->name);
    *out = (struct text_list){names, catalog.count};
    return names;
}

bool catalog_knows(const struct matcher *matcher)
{
    return bytes_equal(matcher->name, LABEL_SERVICE) ||
           bytes_equal(matcher->name, BYTES("__service_name__"));
}

static bool accepts(struct selector selector, const char *service, bool *accepted, struct err *err)
{
    *accepted = true;
    for (size_t i = 0; i < selector.count && *accepted; i++)
        if (catalog_knows(&selector.matchers[i]) &&
            !matcher_test(&selector.matchers[i], bytes_of(service), accepted, err))
            return false;
    return true;
}

static int compare_services(const void *a, const void *b)
{
    return strcmp((*(Api__Service *const *)a)->name, (*(Api__Service *const *)b)->name);
}

void catalog_sort(struct catalog catalog)
{
    if (catalog.count)
        qsort(catalog.services, catalog.count, sizeof(Api__Service *), compare_services);
}

static int compare_with_name(const void *name, const void *service)
{
    return bytes_compare(*(const struct bytes *)name,
                         bytes_of((*(Api__Service *const *)service)->name));
}

Api__Service *catalog_find(struct catalog catalog, struct bytes name)
{
    if (!catalog.count)
        return NULL;
    Api__Service **found =
        bsearch(&name, catalog.services, catalog.count, sizeof(Api__Service *), compare_with_name);
    return found ? *found : NULL;
}

/* Adds another tenant's service of the same name to pair[0]. */
static bool merge(struct arena *arena, Api__Service *pair[2])
{
    struct text_list ids;
    if (!catalog_types(arena, (struct catalog){pair, 2}, &ids))
        return false;
    Api__Service *into = pair[0];
    into->types = ARENA_ARRAY(arena, char *, ids.count);
    into->n_types = ids.count;
    for (size_t i = 0; into->types && i < ids.count; i++)
        into->types[i] = api_text(ids.items[i]);
    into->first_ns = MIN(into->first_ns, pair[1]->first_ns);
    into->last_ns = MAX(into->last_ns, pair[1]->last_ns);
    into->profiles += pair[1]->profiles;
    into->bytes += pair[1]->bytes;
    return into->types;
}

static Api__Service *service_of(struct arena *arena, const Meta__ServiceSummary *summary)
{
    Api__Service *service = api_message(arena, &api__service__descriptor);
    if (!service)
        return NULL;
    service->name = summary->service;
    service->types = summary->types;
    service->n_types = summary->n_types;
    service->first_ns = summary->min_time;
    service->last_ns = summary->max_time;
    service->profiles = summary->rows;
    service->bytes = summary->bytes;
    return service;
}

bool catalog_load(struct api_call *call, struct time_range range, struct selector selector,
                  struct catalog *out, struct err *err)
{
    VEC(Api__Service *) all = {0};
    for (size_t t = 0; t < call->context.tenant_count && range.from_ns < range.to_ns; t++) {
        Meta__ListServicesRequest request = META__LIST_SERVICES_REQUEST__INIT;
        request.tenant = (char *)call->context.tenants[t];
        request.from = range.from_ns;
        request.to = range.to_ns;
        Meta__ListServicesResponse *response;
        if (!metastore_list_services(call->frontend->metastore, call->arena, &request,
                                     frontend_deadline(call->request), &response, err))
            return err_wrap(err, "listing services");
        for (size_t i = 0; i < response->n_services; i++) {
            bool accepted;
            if (!accepts(selector, response->services[i]->service, &accepted, err))
                return false;
            if (!accepted)
                continue;
            Api__Service *service = service_of(call->arena, response->services[i]);
            if (!service || !VEC_PUSH(call->arena, &all, service))
                return arena_error(call->arena, err);
        }
    }

    catalog_sort((struct catalog){all.items, all.count});
    *out = (struct catalog){all.items, 0};
    for (size_t i = 0; i < all.count; i++) {
        if (!out->count || compare_services(&all.items[out->count - 1], &all.items[i]))
            all.items[out->count++] = all.items[i];
        else if (!merge(call->arena, (Api__Service *[]){all.items[out->count - 1], all.items[i]}))
            return arena_error(call->arena, err);
    }
    return true;
}
