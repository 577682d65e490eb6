/* The handler of Export. */
#include "services/query-frontend/v1/export.h"

#include <ctype.h>

#include "common/base/compress.h"
#include "common/formats/dot_write.h"
#include "common/formats/pprof_write.h"
#include "common/profile/pgo.h"
#include "common/profile/unnamed.h"
#include "services/query-frontend/v1/diff.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"
#include "services/query-frontend/v1/writers.h"

#define DEFAULT_PGO_LOCATIONS 5
#define LONGEST_STEM 80

static const struct {
    char *content_type;
    const char *extension;
} formats[] = {
    [API__FORMAT__FORMAT_PPROF] = {"application/octet-stream", "pb.gz"},
    [API__FORMAT__FORMAT_FOLDED] = {"text/plain; charset=utf-8", "folded"},
    [API__FORMAT__FORMAT_SPEEDSCOPE] = {"application/json", "speedscope.json"},
    [API__FORMAT__FORMAT_SVG] = {"image/svg+xml", "svg"},
    [API__FORMAT__FORMAT_DOT] = {"text/vnd.graphviz; charset=utf-8", "dot"},
    [API__FORMAT__FORMAT_PGO] = {"application/octet-stream", "pgo"},
};

const char *export_content_type(Api__Format format)
{
    return formats[format].content_type;
}

static bool write_pprof(const struct source *source, const struct stack_set *set, struct bytes *out,
                        struct err *err)
{
    struct time_range range = source->selection.range;
    struct pprof_header header = {source->type, range.from_ns, range.to_ns - range.from_ns,
                                  .period = source->type.period_type.size ? 1 : 0};
    struct buffer plain = {.arena = source->call->arena};
    return pprof_write(&plain, set, &header, err) &&
           compress_gzip(plain.arena, buffer_bytes(&plain), GZIP_DEFAULT, out, err);
}

/* Keeps the stacks that begin with the zoom's names. */
static bool restrict_stacks(struct arena *arena, const Api__View *view, struct stack_set *set)
{
    const struct symbols *symbols = &set->symbols;
    /* By stack: how many of the names it begins with, or SIZE_MAX once it has strayed. */
    size_t *followed = ARENA_ARRAY(arena, size_t, symbols->stacks.nodes.count);
    if (!followed)
        return false;
    for (size_t i = 1; i < symbols->stacks.nodes.count; i++) {
        const struct trie_node *node = &symbols->stacks.nodes.items[i];
        size_t count = followed[i] = followed[node->parent];
        struct bytes name = symbols_text(symbols, symbols->frames.items[node->key].name);
        if (count >= view->n_zoom)
            continue;
        if (!name_display(arena, name, &name))
            return false;
        followed[i] = bytes_equal(name, bytes_of(view->zoom[count])) ? count + 1 : SIZE_MAX;
    }
    size_t kept = 0;
    for (size_t i = 0; i < set->samples.count; i++)
        if (followed[set->samples.items[i].stack] == view->n_zoom)
            set->samples.items[kept++] = set->samples.items[i];
    set->samples.count = kept;
    return true;
}

static bool export_stacks(struct source *source, const Api__ExportRequest *in, struct bytes *data,
                          Api__Summary **summary, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct stack_set set;
    int64_t total;
    if (!source_stacks(source, &set, err) || !stacks_total(&set, &total, err) ||
        !summary_make(source, total, !set.samples.count, summary, err))
        return false;
    if (in->format == API__FORMAT__FORMAT_PGO) {
        uint32_t keep = in->keep_locations ? in->keep_locations : DEFAULT_PGO_LOCATIONS;
        return pgo_reduce(&set, keep, true, err) && write_pprof(source, &set, data, err);
    }
    if (in->view && in->view->n_zoom && !restrict_stacks(arena, in->view, &set))
        return arena_error(arena, err);
    return stack_set_truncate(&set, in->max_nodes, err) && write_pprof(source, &set, data, err);
}

static bool stacks_of_tree(struct arena *arena, const struct tree *tree, struct stack_set *set)
{
    *set = (struct stack_set){0};
    uint32_t *stacks = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    if (!stacks || !symbols_init(&set->symbols, arena))
        return false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        struct frame frame = {0};
        uint32_t key;
        if (i && (!symbols_string(&set->symbols, tree->names[node->name], &frame.name) ||
                  !symbols_frame(&set->symbols, frame, &key) ||
                  !trie_child(&set->symbols.stacks, stacks[node->parent], key, &stacks[i])))
            return false;
        if (node->self &&
            !VEC_PUSH(arena, &set->samples, (struct stack_value){stacks[i], node->self}))
            return false;
    }
    return true;
}

/* `cpu {service_name="shop"}, 2026-01-31T10:00:00.000Z to 2026-01-31T11:00:00.000Z` */
static bool make_header(const struct source *source, const Api__Summary *summary,
                        struct writer_header *out, struct err *err)
{
    struct buffer title = {.arena = source->call->arena};
    char from[CLOCK_TEXT_BYTES], to[CLOCK_TEXT_BYTES];
    buffer_text(&title, summary->type ? summary->type->name : "nothing");
    if (source->selector.count) {
        buffer_byte(&title, ' ');
        selector_print(&title, source->selector);
    }
    if (summary->from_ns)
        buffer_printf(&title, ", %s to %s", clock_format(summary->from_ns, from),
                      clock_format(summary->to_ns, to));
    buffer_byte(&title, '\0');
    *out = (struct writer_header){(char *)title.data, summary->type ? summary->type->unit : ""};
    return !title.failed || arena_error(title.arena, err);
}

/* `base` may be NULL. */
static bool write_tree(const struct source *source, const Api__Summary *summary,
                       const Api__ExportRequest *in, const struct tree *head,
                       const struct svg_baseline *base, struct bytes *data, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct buffer out = {.arena = arena};
    if (in->format == API__FORMAT__FORMAT_DOT)
        return dot_write(&out, head, &source->type,
                         api_limit(in->max_nodes, API_DEFAULT_CALL_GRAPH_FUNCTIONS, SIZE_MAX),
                         err) &&
               buffer_finish(&out, data, err);

    bool is_svg = in->format == API__FORMAT__FORMAT_SVG;
    struct unfold_options options =
        graph_options(in->view, api_limit(in->max_nodes, is_svg ? API_DEFAULT_NODES : 0, SIZE_MAX));
    struct svg_baseline change = base ? *base : (struct svg_baseline){.head_scale = 1};
    options.head_scale = change.head_scale;
    options.base_scale = change.base_scale;
    struct unfolded drawn = {.head = *head};
    struct writer_header header;
    if (((options.inverted || options.max_nodes) &&
         !tree_unfold(arena, head, change.tree, &options, &drawn, err)) ||
        !make_header(source, summary, &header, err))
        return false;
    if (in->format == API__FORMAT__FORMAT_PPROF) {
        struct stack_set set;
        return (stacks_of_tree(arena, &drawn.head, &set) || arena_error(arena, err)) &&
               write_pprof(source, &set, data, err);
    }
    change.tree = &drawn.base;
    bool written = is_svg ? svg_write(&out, &drawn.head, base ? &change : NULL, header, err)
                   : in->format == API__FORMAT__FORMAT_FOLDED
                       ? folded_write(&out, &drawn.head, err)
                       : speedscope_write(&out, &drawn.head, header, err);
    return written && buffer_finish(&out, data, err);
}

static bool export_change(struct api_call *call, const Api__ExportRequest *in, struct bytes *data,
                          Api__Summary **summary, struct err *err)
{
    if (in->format != API__FORMAT__FORMAT_SVG)
        return err_set(err, ERR_INVALID, "only an SVG can show the change from a baseline");
    struct diff_side base, head;
    struct tree_diff both;
    struct svg_baseline change = {.tree = &both.left};
    if (!api_check_enum(&api__normalization__descriptor, in->normalization, err) ||
        !diff_read(call, in->baseline, in->selection, in->view, &base, &head, err) ||
        !diff_scales(&base, &head, in->normalization, in->requests, &change.base_scale,
                     &change.head_scale, err) ||
        !graph_restrict(call->arena, in->view, &base.tree, err) ||
        !graph_restrict(call->arena, in->view, &head.tree, err) ||
        !tree_diff(call->arena, &base.tree, &head.tree, 0, TREE_TIES_CUT, &both, err))
        return false;
    *summary = head.summary;
    return write_tree(&head.source, head.summary, in, &both.right, &change, data, err);
}

static bool export_one(struct api_call *call, const Api__ExportRequest *in, struct bytes *data,
                       Api__Summary **summary, struct err *err)
{
    const Api__View *view = in->view;
    bool reshapes =
        view && (view->grouping || view->n_root_labels || view->fold_recursion || view->inverted);
    if (in->format == API__FORMAT__FORMAT_PGO && (reshapes || (view && view->n_zoom)))
        return err_set(err, ERR_INVALID, "a profile for the compiler takes no view");
    struct source source;
    struct tree tree;
    if (!source_open(call, in->selection, &source, err))
        return false;
    if (in->format == API__FORMAT__FORMAT_PGO ||
        (in->format == API__FORMAT__FORMAT_PPROF && !reshapes))
        return export_stacks(&source, in, data, summary, err);
    return source_tree(&source, view, &tree, err) &&
           summary_of_tree(&source, &tree, summary, err) &&
           graph_restrict(call->arena, view, &tree, err) &&
           write_tree(&source, *summary, in, &tree, NULL, data, err);
}

/* Only letters, digits, dashes and underscores before the extension, so it is safe in a header. */
static char *file_name(struct arena *arena, const Api__ExportRequest *in,
                       const Api__Summary *summary)
{
    if (in->format == API__FORMAT__FORMAT_PGO)
        return "default.pgo";
    char stem[LONGEST_STEM];
    snprintf(stem, sizeof(stem), "%s-%s",
             in->selection && in->selection->service[0] ? in->selection->service : "profile",
             summary->type ? summary->type->name : "empty");
    for (char *letter = stem; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (*letter != '-' || letter == stem))
            *letter = '_';
    return arena_printf(arena, "%s.%s", stem, formats[in->format].extension);
}

bool api_export(struct api_call *call, const Api__ExportRequest *in, Api__ExportResponse *out,
                struct err *err)
{
    struct bytes data;
    if (!api_check_enum(&api__format__descriptor, in->format, err) ||
        !(in->baseline ? export_change : export_one)(call, in, &data, &out->summary, err))
        return false;
    out->data = (ProtobufCBinaryData){data.size, (uint8_t *)data.data};
    out->content_type = formats[in->format].content_type;
    out->file_name = file_name(call->arena, in, out->summary);
    return out->file_name || arena_error(call->arena, err);
}
