/* `flarestack export`: a selection as a file. */
#include "cli/query/save.h"

struct config {
    const char *format;
    const char *out;
    bool invert;
    int64_t max_nodes;
    struct view_config view;
};

static const struct flag flags[] = {
    {"format", FLAG_STRING(struct config, format), NULL,
     "Without it, the format is the one that --out ends in, or else pprof.",
     .choices = "pprof|folded|speedscope|svg|dot"},
    {"out", FLAG_STRING(struct config, out), NULL,
     "Where to write it. Without it, standard output; or a new file, if that is a terminal.",
     "FILE"},
    {"invert", FLAG_BOOL(struct config, invert), NULL, "Turn the stacks over."},
    {"max-nodes", FLAG_INT(struct config, max_nodes), NULL,
     "Add up all but this many nodes as other. Only SVG and DOT are cut without it."},
    VIEW_FLAGS(struct config),
};

static const char *format_of(const char *path)
{
    static const struct {
        const char *ending;
        const char *format;
    } endings[] = {
        {".folded", "folded"},   {".collapsed", "folded"}, {".txt", "folded"}, {".svg", "svg"},
        {".json", "speedscope"}, {".dot", "dot"},          {".gv", "dot"},
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (bytes_has_suffix(bytes_of(path), bytes_of(endings[i].ending)))
            return endings[i].format;
    return "pprof";
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    int format;
    if (!query_begin_with_file(invocation, &query, err) ||
        !api_enum_value(&api__format__descriptor,
                        config->format ? config->format : format_of(config->out), &format, err))
        return false;
    Api__View view = query_view(&config->view);
    view.inverted = config->invert;
    Api__ExportRequest request = API__EXPORT_REQUEST__INIT;
    request.selection = &query.selection;
    request.view = &view;
    request.format = format;
    request.max_nodes = (uint32_t)MIN(config->max_nodes, UINT32_MAX);
    return save_export(&query, &request, config->out, err);
}

const struct command export_command = {
    .name = "export",
    .summary = "Write a selection as pprof, folded stacks, speedscope, SVG or DOT.",
    .examples = "flarestack export --service shop --out shop.pb.gz\n"
                "flarestack export --service shop --format folded > shop.folded\n"
                "flarestack export recording.jfr --out flames.svg",
    QUERY_COMMAND("[FILE]", 1),
};
