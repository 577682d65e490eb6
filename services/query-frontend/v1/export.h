/* export.h: what the download route needs of the handler of Export. */
#pragma once

#include "proto/flarestack/v1/query.pb-c.h"

/* A static string. `format` is one of the enum's values. */
const char *export_content_type(Api__Format format);
