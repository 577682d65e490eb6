/* assets.h: the UI's files. bundle.js writes the table when the executables are built. */
#pragma once

#include "common/base/bytes.h"

struct ui_asset {
    const char *path;
    const char *content_type;
    bool immutable; /* Its path holds a hash of its content. */
    struct bytes plain;
    struct bytes gzipped;
};

extern const struct ui_asset ui_assets[];
extern const size_t ui_asset_count;
