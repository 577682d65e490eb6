#include "common/profile/grouping.h"

#include <inttypes.h>

#include "common/profile/package.h"
#include "common/profile/unnamed.h"

static struct bytes with_line(struct bytes name, struct bytes file, uint32_t line,
                              struct buffer *scratch)
{
    buffer_append(scratch, name);
    buffer_byte(scratch, ' ');
    buffer_append(scratch, path_base(file));
    if (line)
        buffer_printf(scratch, ":%" PRIu32, line);
    return buffer_bytes(scratch);
}

static struct bytes unnamed_binary(struct bytes name, struct buffer *scratch)
{
    struct unnamed unnamed;
    if (!unnamed_decode(name, &unnamed) || !(unnamed.build_id.size || unnamed.binary.size))
        return BYTES("-");
    buffer_printf(scratch, "%zu:", unnamed.build_id.size);
    buffer_append(scratch, unnamed.build_id);
    buffer_append(scratch, unnamed.binary);
    return buffer_bytes(scratch);
}

bool grouping_name(enum grouping grouping, const struct frame *frame, const struct bytes *strings,
                   struct buffer *scratch, struct bytes *out)
{
    scratch->size = 0;
    if (grouping == GROUP_BY_PACKAGE)
        *out = name_package(strings[frame->name]);
    else if (grouping == GROUP_BY_FILE)
        *out = strings[frame->file];
    else if (grouping == GROUP_BY_BINARY)
        *out = path_base(strings[frame->binary]);
    else if (grouping == GROUP_BY_UNNAMED)
        *out = unnamed_binary(strings[frame->name], scratch);
    else if (!name_display(scratch->arena, strings[frame->name], out))
        return false;
    else if (grouping == GROUP_BY_LINE && (frame->file || frame->line))
        *out = with_line(*out, strings[frame->file], frame->line, scratch);
    *out = out->size ? *out : BYTES("[unknown]");
    return !scratch->failed;
}

bool grouping_root_name(struct labels labels, struct bytes name, struct buffer *scratch,
                        struct bytes *out)
{
    scratch->size = 0;
    buffer_append(scratch, name);
    buffer_byte(scratch, '=');
    buffer_append(scratch, labels_get(labels, name));
    *out = buffer_bytes(scratch);
    return !scratch->failed;
}
