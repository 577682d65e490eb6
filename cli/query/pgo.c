/* `flarestack pgo`: a profile for `go build -pgo`. */
#include "cli/query/save.h"

struct config {
    const char *out;
    int64_t keep_locations;
};

static const struct flag flags[] = {
    {"out", FLAG_STRING(struct config, out), "default.pgo",
     "Where to write it. Go finds this name in the main package's folder.", "FILE"},
    {"keep-locations", FLAG_INT(struct config, keep_locations), "5",
     "How much of each stack to keep, from its leaf. 0 is all."},
};

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    if (!query_begin_with_file(invocation, &query, err))
        return false;
    if (!query.local && !query.selection.service[0] && !query.selection.selector[0])
        return err_set(err, ERR_INVALID, "name the program with --service or --selector");
    if (!query.selection.type[0])
        query.selection.type = "cpu";
    Api__ExportRequest request = API__EXPORT_REQUEST__INIT;
    request.selection = &query.selection;
    request.format = API__FORMAT__FORMAT_PGO;
    request.keep_locations =
        config->keep_locations ? (uint32_t)MIN(config->keep_locations, UINT32_MAX) : UINT32_MAX;
    return save_export(&query, &request, config->out, err);
}

const struct command pgo_command = {
    .name = "pgo",
    .summary = "Write a CPU profile for Go's profile-guided optimisation.",
    .examples = "flarestack pgo --service shop --from now-1d --out cmd/shop/default.pgo",
    QUERY_COMMAND("[FILE]", 1),
};
