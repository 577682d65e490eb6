#include "tests/unit/support/format_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

int format_rig_setup(void **state)
{
    struct format_rig *rig = calloc(1, sizeof *rig);
    if (!rig)
        return -1;
    rig->arena = arena_with_limit(512 * MIB);
    rig->limits = decode_limits_default;
    rig->options.limits = &rig->limits;
    format_rig_reset(rig);
    *state = rig;
    return 0;
}

int format_rig_teardown(void **state)
{
    struct format_rig *rig = *state;
    arena_release(&rig->arena);
    free(rig);
    return 0;
}

void format_rig_reset(struct format_rig *rig)
{
    assert_true(batch_init(&rig->batch, &rig->arena));
}

static const char *join(struct format_rig *rig, const char *separator,
                        const char *(*describe)(struct batch *, const struct profile *))
{
    struct buffer out = {&rig->arena};
    for (size_t i = 0; i < rig->batch.profiles.count; i++)
        buffer_printf(&out, "%s%s", i ? separator : "",
                      describe(&rig->batch, rig->batch.profiles.items[i]));
    return arena_string(&rig->arena, buffer_bytes(&out));
}

const char *format_rig_samples(struct format_rig *rig)
{
    return join(rig, " || ", profile_to_text);
}

static const char *describe_types(struct batch *batch, const struct profile *profile)
{
    struct buffer out = {batch->arena};
    for (size_t i = 0; i < profile->type_count; i++) {
        struct bytes id;
        assert_true(profile_type_id(batch->arena, &profile->types[i], &id));
        buffer_printf(&out, "%s%s", i ? " " : "", (const char *)id.data);
    }
    return arena_string(batch->arena, buffer_bytes(&out));
}

const char *format_rig_types(struct format_rig *rig)
{
    return join(rig, " ", describe_types);
}

static const char *describe_labels(struct batch *batch, const struct profile *profile)
{
    return labels_to_text(batch->arena, profile->labels);
}

const char *format_rig_labels(struct format_rig *rig)
{
    return join(rig, " ", describe_labels);
}

const char *format_rig_read(struct format_rig *rig, enum format format, struct bytes in)
{
    format_rig_reset(rig);
    /* Released before the batch is looked at, to show that nothing is borrowed. */
    struct arena brief = arena_with_limit(SIZE_MAX / 2);
    assert_true(arena_copy(&brief, in, &in));
    bool read = format_read(&rig->batch, format, in, &rig->options, &rig->report, &rig->err);
    arena_release(&brief);
    return read ? format_rig_samples(rig)
                : arena_printf(&rig->arena, "refused: %s", rig->err.message);
}

const struct frame *format_rig_leaf(const struct format_rig *rig, size_t profile, size_t sample)
{
    const struct symbols *symbols = &rig->batch.symbols;
    uint32_t stack = rig->batch.profiles.items[profile]->samples.items[sample].stack;
    return &symbols->frames.items[symbols->stacks.nodes.items[stack].key];
}

void format_rig_refuses(struct format_rig *rig, enum format format, struct bytes in,
                        const char *cause)
{
    const char *outcome = format_rig_read(rig, format, in);
    if (!bytes_has_prefix(bytes_of(outcome), BYTES("refused: ")) || !strstr(outcome, cause))
        fail_msg("wanted a refusal with \"%s\", but got \"%s\"", cause, outcome);
}

void format_rig_refuses_each(struct format_rig *rig, enum format format,
                             const struct invalid_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        format_rig_refuses(rig, format, files[i].in, files[i].cause);
        assert_int_equal(rig->err.code, ERR_INVALID);
    }
}

void format_rig_starve(struct format_rig *rig, enum format format, struct bytes in)
{
    const char *wanted = format_rig_read(rig, format, in);
    assert_null(strstr(wanted, "refused: "));
    for (long allowed = 0;; allowed++) {
        format_rig_reset(rig);
        arena_fail_after(allowed);
        bool read = format_read(&rig->batch, format, in, &rig->options, &rig->report, &rig->err);
        bool undisturbed = arena_fail_after(-1) >= 0;
        if (read)
            assert_string_equal(format_rig_samples(rig), wanted);
        else
            assert_int_equal(rig->err.code, ERR_OVERLOADED);
        if (undisturbed) {
            assert_true(read && allowed > 0);
            return;
        }
    }
}

struct bytes format_rig_json(struct format_rig *rig, const char *format, ...)
{
    enum {
        MOST_BYTES = 16384
    };
    char *text = arena_alloc(&rig->arena, MOST_BYTES);
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, MOST_BYTES, format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, MOST_BYTES - 1);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return bytes_of(text);
}
