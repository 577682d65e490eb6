/* The handlers of ListSymbols, DeleteSymbols and ListMissingSymbols. */
#include "common/base/sort.h"
#include "common/net/message.h"
#include "common/profile/costs.h"
#include "services/query-frontend/symbols/symbols.h"
#include "services/query-frontend/v1/fleet.h"
#include "services/query-frontend/v1/summary.h"

#define MAX_SERVICES 10

void symbols_describe(const Meta__SymbolFile *file, Api__Symbols *out)
{
    static char *const details[] = {
        [DETAIL_EXPORTS] = "exports", [DETAIL_FUNCTIONS] = "functions", [DETAIL_LINES] = "lines"};
    api__symbols__init(out);
    out->build_id = file->id;
    out->go_build_id = file->go_build_id;
    out->otel_file_id = file->otel_file_id;
    out->name = file->name;
    out->detail = details[symbol_detail_of(file->sources)];
    out->functions = file->functions;
    out->file_bytes = file->file_bytes;
    out->stored_bytes = file->table_bytes;
    out->uploaded_ns = file->finished;
    out->origin = file->from_debuginfod ? "debuginfod" : "upload";
    out->note = file->note;
}

bool symbols_list(const struct request *request, struct arena *arena, const char *kind,
                  const char *after, struct symbol_page *out, struct err *err)
{
    const struct frontend *frontend = request->state;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    Meta__ListRecordsRequest list = META__LIST_RECORDS_REQUEST__INIT;
    Meta__ListRecordsResponse *page;
    list.tenant = (char *)request->tenant;
    list.kind = (char *)kind;
    list.after = (char *)after;
    if (!metastore_list_records(frontend->metastore, &scratch, &list, frontend_deadline(request),
                                &page, err))
        return false;
    *out = (struct symbol_page){ARENA_ARRAY(arena, Meta__SymbolFile *, page->n_records),
                                page->n_records, page->more && page->n_records};
    if (!out->files)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->count; i++) {
        ProtobufCBinaryData value = page->records[i]->value;
        if (!(out->files[i] = message_unpack(arena, &meta__symbol_file__descriptor,
                                             (struct bytes){value.data, value.len}, err)))
            return false;
    }
    return true;
}

bool api_list_symbols(struct api_call *call, const Api__ListSymbolsRequest *in,
                      Api__ListSymbolsResponse *out, struct err *err)
{
    struct symbol_page page;
    if (!symbols_list(call->request, call->arena, SYMBOLS_KIND, in->after, &page, err))
        return false;
    if (!(out->symbols = api_messages(call->arena, &api__symbols__descriptor, page.count)))
        return arena_error(call->arena, err);
    for (; out->n_symbols < page.count; out->n_symbols++)
        symbols_describe(page.files[out->n_symbols], out->symbols[out->n_symbols]);
    out->more = page.more;
    return true;
}

bool api_delete_symbols(struct api_call *call, const Api__DeleteSymbolsRequest *in,
                        Api__DeleteSymbolsResponse *out, struct err *err)
{
    char *id;
    bool found;
    if (!*in->build_id)
        return err_set(err, ERR_INVALID, "give the build ID whose symbols to delete");
    if (!symbols_check_id(call->arena, "a build ID", bytes_of(in->build_id), &id, err) ||
        !symbols_delete(call->request, call->arena, id, &found, err))
        return false;
    out->found = found;
    return true;
}

struct user {
    struct bytes service;
    __int128 total;
};

struct binary {
    struct bytes build_id;
    struct bytes path;
    __int128 self;
    __int128 total;
    VEC(struct user) users;
    uint32_t top;        /* The node of its latest user, in the tree at hand. */
    uint32_t open_until; /* Up to this node, it is a caller too. */
};

struct ranking {
    struct arena *arena;
    struct intern keys; /* A build ID, or without one the whole name. */
    VEC(struct binary) binaries;
};

/* From a name of GROUP_BY_UNNAMED. *out is NULL for a frame that has a name. */
static bool find_binary(struct ranking *r, struct bytes name, struct binary **out)
{
    struct bytes rest = name;
    int64_t size;
    uint32_t at;
    *out = NULL;
    if (!bytes_to_i64(bytes_split(&rest, ':'), &size) || size < 0)
        return true;
    struct binary binary = {bytes_slice(rest, 0, (size_t)size),
                            bytes_slice(rest, (size_t)size, rest.size)};
    if (!intern_borrow(&r->keys, size ? binary.build_id : name, &at) ||
        (at == r->binaries.count && !VEC_PUSH(r->arena, &r->binaries, binary)))
        return false;
    *out = &r->binaries.items[at];
    return true;
}

/* The tree's first frames are services. */
static bool add_tree(struct ranking *r, const struct tree *tree)
{
    const struct tree_node *nodes = tree->nodes;
    VEC_EACH(binary, &r->binaries)
        binary->top = binary->open_until = 0;
    for (uint32_t top = 1; top < nodes[0].end; top = nodes[top].end) {
        struct bytes service =
            bytes_slice(tree->names[nodes[top].name], LABEL_SERVICE.size + 1, SIZE_MAX);
        for (uint32_t i = top + 1; i < nodes[top].end; i++) {
            struct binary *binary;
            if (!find_binary(r, tree->names[nodes[i].name], &binary))
                return false;
            if (!binary)
                continue;
            if (binary->top != top && !VEC_PUSH(r->arena, &binary->users, (struct user){service}))
                return false;
            int64_t total = i >= binary->open_until ? nodes[i].total : 0;
            binary->top = top;
            binary->open_until = MAX(binary->open_until, nodes[i].end);
            binary->self += nodes[i].self;
            binary->total += total;
            binary->users.items[binary->users.count - 1].total += total;
        }
    }
    return true;
}

static int compare_binaries(const void *left, const void *right)
{
    const struct binary *a = left, *b = right;
    int order = a->self != b->self ? COMPARE(b->self, a->self) : COMPARE(b->total, a->total);
    order = order ? order : bytes_compare(a->path, b->path);
    return order ? order : bytes_compare(a->build_id, b->build_id);
}

static int compare_users(const void *left, const void *right)
{
    const struct user *a = left, *b = right;
    return a->total != b->total ? COMPARE(b->total, a->total)
                                : bytes_compare(a->service, b->service);
}

static bool narrow(__int128 sum, int64_t *out, struct err *err)
{
    return tally_narrow(&(struct narrowing){0}, sum, out, err);
}

static bool put_binary(struct arena *arena, struct binary *binary, Api__UnnamedBinary *out,
                       struct err *err)
{
    SORT(binary->users.items, binary->users.count, compare_users);
    out->build_id = arena_string(arena, binary->build_id);
    out->binary = arena_string(arena, binary->path);
    out->n_services = MIN(binary->users.count, MAX_SERVICES);
    out->services = ARENA_ARRAY(arena, char *, out->n_services);
    if (!out->build_id || !out->binary || !out->services)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->n_services; i++)
        out->services[i] = api_text(binary->users.items[i].service);
    return narrow(binary->self, &out->self, err) && narrow(binary->total, &out->total, err);
}

static bool mark_those_with_symbols(struct api_call *call, Api__ListMissingSymbolsResponse *out,
                                    struct err *err)
{
    struct bytes *ids = ARENA_ARRAY(call->arena, struct bytes, out->n_binaries);
    struct symbol_place *places = ARENA_ARRAY(call->arena, struct symbol_place, out->n_binaries);
    if (!ids || !places)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < out->n_binaries; i++)
        ids[i] = bytes_of(out->binaries[i]->build_id);
    for (size_t t = 0; t < call->context.tenant_count; t++) {
        if (!symbol_records_find(call->frontend->metastore, call->arena, call->context.tenants[t],
                                 ids, out->n_binaries, frontend_deadline(call->request), places,
                                 err))
            return false;
        for (size_t i = 0; i < out->n_binaries; i++)
            out->binaries[i]->has_symbols |= places[i].blob.text[0] != '\0';
    }
    return true;
}

static bool put_ranking(struct ranking *r, uint32_t limit, Api__ListMissingSymbolsResponse *out,
                        struct err *err)
{
    __int128 unnamed = 0;
    VEC_EACH(binary, &r->binaries)
        unnamed += binary->self;
    SORT(r->binaries.items, r->binaries.count, compare_binaries);
    out->binary_count = (uint32_t)r->binaries.count;
    out->n_binaries = api_limit(limit, API_DEFAULT_ROWS, r->binaries.count);
    out->binaries = api_messages(r->arena, &api__unnamed_binary__descriptor, out->n_binaries);
    if (!out->binaries)
        return arena_error(r->arena, err);
    for (size_t i = 0; i < out->n_binaries; i++)
        if (!put_binary(r->arena, &r->binaries.items[i], out->binaries[i], err))
            return false;
    return narrow(unnamed, &out->unnamed, err);
}

bool api_list_missing_symbols(struct api_call *call, const Api__ListMissingSymbolsRequest *in,
                              Api__ListMissingSymbolsResponse *out, struct err *err)
{
    struct source source;
    struct catalog services;
    struct fleet fleet;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "a list of missing symbols", err) ||
        !catalog_load(call, source.selection.range, source.selector, &services, err) ||
        !fleet_split(&source, services, bytes_of(source.asked->type), &fleet, err))
        return false;

    struct ranking ranking = {call->arena, {.arena = call->arena}};
    __int128 total = 0;
    bool empty = true;
    for (struct fleet_part *part = fleet.parts; part < fleet.parts + fleet.count; part++) {
        struct tree tree;
        if (!source_unnamed(&part->source, &tree, err))
            return false;
        fleet_learn_kind(&source, part);
        if (!fleet_adds_up(part, &source))
            continue;
        empty &= tree.node_count == 1;
        total += tree.nodes->total;
        if (!add_tree(&ranking, &tree))
            return arena_error(call->arena, err);
    }
    int64_t narrow_total;
    source.type_ids = (struct text_list){0}; /* No type that the name means is left out here. */
    return put_ranking(&ranking, in->limit, out, err) && mark_those_with_symbols(call, out, err) &&
           narrow(total, &narrow_total, err) &&
           summary_make(&source, narrow_total, empty, &out->summary, err);
}
