/* `flarestack symbols list` and `flarestack symbols delete`. */
#include "cli/symbols/report.h"
#include "services/query-frontend/query_frontend.h"

struct config {
    const char *output;
};

static const struct flag flags[] = {REPORT_FLAG(struct config)};

static bool list(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct report report = report_begin(invocation->arena, config->output);
    Api__ListSymbolsRequest request = API__LIST_SYMBOLS_REQUEST__INIT;
    for (bool more = true; more;) {
        const Api__ListSymbolsResponse *page =
            client_call(invocation->client, invocation->arena, API_SERVICE "ListSymbols", &request,
                        &api__list_symbols_response__descriptor, err);
        if (!page)
            return false;
        for (size_t i = 0; i < page->n_symbols; i++) {
            report_add(&report, page->symbols[i], NULL);
            request.after = page->symbols[i]->build_id;
        }
        more = page->more && page->n_symbols;
    }
    if (!report.count && !report.json)
        fprintf(stderr, "There are no symbols. To send some: flarestack symbols upload%s FILE\n",
                command_client_arguments(invocation));
    return report_end(&report, err);
}

static bool delete_each(struct invocation *invocation, struct err *err)
{
    struct buffer unknown = {invocation->arena};
    for (size_t i = 0; i < invocation->arguments.count; i++) {
        Api__DeleteSymbolsRequest request = API__DELETE_SYMBOLS_REQUEST__INIT;
        request.build_id = (char *)invocation->arguments.items[i];
        const Api__DeleteSymbolsResponse *response =
            client_call(invocation->client, invocation->arena, API_SERVICE "DeleteSymbols",
                        &request, &api__delete_symbols_response__descriptor, err);
        if (!response)
            return err_wrap(err, "%s", request.build_id);
        if (response->found)
            printf("Deleted the symbols of %s.\n", request.build_id);
        else
            buffer_printf(&unknown, "%s%s", unknown.size ? ", " : "", request.build_id);
    }
    struct bytes ids;
    return buffer_finish(&unknown, &ids, err) &&
           (!ids.size ||
            err_set(err, ERR_NOT_FOUND, "there are no symbols of %.*s; see flarestack symbols list",
                    BYTES_ARG(ids)));
}

const struct command symbols_list_command = {
    .name = "symbols list",
    .summary = "List the binaries that have symbols on the server.",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .uses_client = true,
    .run = list,
};

const struct command symbols_delete_command = {
    .name = "symbols delete",
    .arguments = "BUILD_ID...",
    .min_arguments = 1,
    .summary = "Delete binaries' symbols. Names that compaction has stored stay.",
    .uses_client = true,
    .run = delete_each,
};
