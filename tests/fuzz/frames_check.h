/* What frame.h promises, whatever the file was. */
#pragma once

#include <assert.h>

#include "common/symbols/frame.h"

static inline void check_text(struct bytes text)
{
    assert(text.size <= FRAME_MAX_NAME_BYTES && bytes_is_utf8(text));
    assert(!text.size || !memchr(text.data, 0, text.size));
}

static inline void check_frames(const struct named_frames *frames)
{
    assert(frames->count <= FRAME_MAX_DEPTH);
    for (size_t i = 0; i < frames->count; i++) {
        assert(frames->items[i].function.size);
        check_text(frames->items[i].function);
        check_text(frames->items[i].system_name);
        check_text(frames->items[i].file);
    }
}
