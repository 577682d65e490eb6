#include "tests/unit/support/batch_text.h"

#include <assert.h>
#include <inttypes.h>

#include "common/profile/unnamed.h"

struct labels labels_from_text(struct arena *arena, const char *text)
{
    VEC(struct label) items = {0};
    for (struct bytes rest = bytes_of(text); rest.size;) {
        struct bytes value = bytes_split(&rest, ',');
        struct bytes name = bytes_split(&value, '=');
        bool added = VEC_PUSH(arena, &items, (struct label){name, value});
        assert(added);
    }
    return labels_normalize(items.items, items.count);
}

const char *labels_to_text(struct arena *arena, struct labels labels)
{
    struct buffer out = {.arena = arena};
    for (size_t i = 0; i < labels.count; i++)
        buffer_printf(&out, "%s%.*s=%.*s", i ? "," : "", BYTES_ARG(labels.items[i].name),
                      BYTES_ARG(labels.items[i].value));
    return arena_string(arena, buffer_bytes(&out));
}

void profile_add_text(struct batch *batch, struct profile *profile, const char *stack,
                      const char *labels, int64_t value)
{
    struct sample sample = {0};
    bool ok = label_sets_add(&batch->label_sets, labels_from_text(batch->arena, labels),
                             &sample.label_set);
    for (struct bytes rest = bytes_of(stack); ok && rest.size;) {
        struct frame frame = {0};
        uint32_t id;
        ok = symbols_name(&batch->symbols, bytes_split(&rest, ';'), &frame.name) &&
             symbols_frame(&batch->symbols, frame, &id) &&
             trie_child(&batch->symbols.stacks, sample.stack, id, &sample.stack);
    }
    ok = ok && profile->type_count <= 2 &&
         batch_add_sample(batch, profile, sample, (int64_t[]){value, value / 2});
    assert(ok);
}

static void put_stack(struct batch *batch, uint32_t stack, struct buffer *out)
{
    const struct trie_node *node = &batch->symbols.stacks.nodes.items[stack];
    if (node->parent != TRIE_ROOT) {
        put_stack(batch, node->parent, out);
        buffer_byte(out, ';');
    }
    struct bytes name = symbols_text(&batch->symbols, batch->symbols.frames.items[node->key].name);
    out->failed |= !name_display(batch->arena, name, &name);
    buffer_append(out, name);
}

const char *profile_to_text(struct batch *batch, const struct profile *profile)
{
    struct buffer out = {.arena = batch->arena};
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.items[i];
        buffer_text(&out, i ? " | " : "");
        if (sample.stack != TRIE_ROOT)
            put_stack(batch, sample.stack, &out);
        if (sample.label_set)
            buffer_printf(
                &out, "{%s}",
                labels_to_text(batch->arena, batch->label_sets.sets.items[sample.label_set]));
        for (size_t j = 0; j < profile->type_count; j++)
            buffer_printf(&out, " %" PRId64, profile_values(profile, i)[j]);
    }
    assert(!out.failed);
    return arena_string(batch->arena, buffer_bytes(&out));
}
