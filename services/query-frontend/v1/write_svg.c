/* A flame graph with the root on top. It has no script, so it shows wherever an image does; a
 * frame's numbers are in its <title>, which viewers show on hover. */
#include <math.h>

#include "common/base/hash.h"
#include "common/base/utf8.h"
#include "common/profile/amount.h"
#include "common/profile/package.h"
#include "common/profile/paths.h"
#include "services/query-frontend/v1/writers.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define HEADING 34
#define ROW 17
#define LETTER 6.7 /* Of an 11-pixel monospace font. */
#define NARROWEST 0.1

/* Appends at most `most` characters of `text`, the last two as dots if it is cut. What XML cannot
 * hold becomes U+FFFD. */
static void put_text(struct buffer *out, struct bytes text, size_t most)
{
    text = bytes_slice(text, 0, bytes_utf8_prefix(text));
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += !utf8_is_continuation(text.data[i]);
    size_t left = length > most ? most - 2 : length;
    for (; left; left--) {
        uint32_t c = utf8_take(&text);
        if (c == '<' || c == '>' || c == '&')
            buffer_text(out, c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;");
        else
            utf8_append(out, c < ' ' || c == 0x7f || c == 0xfffe || c == 0xffff ? 0xfffd : c);
    }
    buffer_text(out, length > most ? ".." : "");
}

static double share(const struct tree *tree, uint32_t node)
{
    return tree->nodes->total ? (double)tree->nodes[node].total / (double)tree->nodes->total : 0;
}

/* Orange grew and blue shrank, which most colour-blind readers can tell apart. */
static void put_fill(struct buffer *out, const struct tree *tree, const struct svg_baseline *base,
                     uint32_t node)
{
    uint32_t name = tree->nodes[node].name;
    if (!base && (!name || name == tree->other)) {
        buffer_text(out, "#d4d4d4");
        return;
    }
    if (base) {
        double now = (double)tree->nodes[node].total * base->head_scale;
        double before = (double)base->tree->nodes[node].total * base->base_scale;
        double change = (now - before) / fmax(fmax(fabs(now), fabs(before)), 1e-300);
        double strength = fmin(fabs(change), 1);
        const int far[] = {change > 0 ? 240 : 90, change > 0 ? 130 : 160, change > 0 ? 40 : 235};
        buffer_byte(out, '#');
        for (size_t i = 0; i < COUNT_OF(far); i++)
            buffer_printf(out, "%02x", (unsigned)(228.5 + (far[i] - 228) * strength));
        return;
    }
    static const char *const warm[] = {"#f4a261", "#f6bd60", "#f28482", "#e9c46a", "#f7a072",
                                       "#ffb4a2", "#eec170", "#f5cac3", "#ffcb77", "#f19c79"};
    struct bytes package = name_package(tree->names[name]);
    buffer_text(out,
                warm[hash_bytes(package.size ? package : tree->names[name], 0) % COUNT_OF(warm)]);
}

struct box {
    double x;
    double width;
    double used; /* By the children that have been placed. */
};

static void put_frame(struct buffer *out, const struct tree *tree, const struct svg_baseline *base,
                      const char *unit, uint32_t node, struct box box)
{
    struct bytes name = node ? tree->names[tree->nodes[node].name] : BYTES("total");
    int64_t total = tree->nodes[node].total;
    size_t y = HEADING + (size_t)tree->nodes[node].depth * ROW;
    buffer_text(out, "<g><title>");
    put_text(out, name, SIZE_MAX);
    buffer_printf(out, "\n%s, %.2f%% (%lld)", AMOUNT_TEXT(total, unit), 100 * share(tree, node),
                  (long long)total);
    if (base)
        buffer_printf(out, "\nbefore: %s, %.2f%% (%lld)",
                      AMOUNT_TEXT(base->tree->nodes[node].total, unit),
                      100 * share(base->tree, node), (long long)base->tree->nodes[node].total);
    buffer_printf(out, "</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" fill=\"",
                  box.x, y, box.width > 2 ? box.width - 0.5 : box.width, ROW - 1);
    put_fill(out, tree, base, node);
    buffer_text(out, "\"/>");
    double letters = (box.width - 6) / LETTER;
    if (letters >= 3) {
        buffer_printf(out, "<text x=\"%.1f\" y=\"%zu\">", box.x + 3, y + 12);
        put_text(out, name, (size_t)letters);
        buffer_text(out, "</text>");
    }
    buffer_text(out, "</g>\n");
}

/* Widths ignore signs, so that children always fit inside their parent. Returns the depth. */
static uint32_t lay_out(const struct tree *tree, const struct svg_baseline *base, struct box *boxes)
{
    for (uint32_t i = tree->node_count; i-- > 0;) {
        boxes[i].width += (double)magnitude(tree->nodes[i].self) * (base ? base->head_scale : 1);
        if (base)
            boxes[i].width += (double)magnitude(base->tree->nodes[i].self) * base->base_scale;
        if (i)
            boxes[tree->nodes[i].parent].width += boxes[i].width;
    }
    double pixels = boxes->width > 0 ? (WIDTH - 2 * MARGIN) / boxes->width : 0;
    *boxes = (struct box){MARGIN, WIDTH - 2 * MARGIN};
    uint32_t deepest = 0;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        struct box *parent = &boxes[tree->nodes[i].parent];
        boxes[i].width *= pixels;
        boxes[i].x = parent->x + parent->used;
        parent->used += boxes[i].width;
        if (boxes[i].width >= NARROWEST)
            deepest = MAX(deepest, tree->nodes[i].depth);
    }
    return deepest;
}

bool svg_write(struct buffer *out, const struct tree *tree, const struct svg_baseline *base,
               struct writer_header header, struct err *err)
{
    struct box *boxes = ARENA_ARRAY(out->arena, struct box, tree->node_count);
    if (!boxes)
        return arena_error(out->arena, err);
    size_t height = HEADING + ((size_t)lay_out(tree, base, boxes) + 1) * ROW + MARGIN;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
                  "viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"11\">\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                  "<text x=\"%d\" y=\"21\" font-weight=\"bold\">",
                  WIDTH, height, WIDTH, height, MARGIN);
    put_text(out, bytes_of(header.title), (size_t)((WIDTH - 2 * MARGIN) / LETTER));
    buffer_text(out, "</text>\n");
    for (uint32_t i = 0; i < tree->node_count; i++)
        if (boxes[i].width >= NARROWEST)
            put_frame(out, tree, base, header.unit, i, boxes[i]);
    buffer_text(out, "</svg>\n");
    return !out->failed || arena_error(out->arena, err);
}
