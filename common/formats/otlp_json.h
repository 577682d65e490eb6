/* otlp_json.h: rewrites an OTLP request from JSON into protobuf, in one pass and with no document
 * in between, so that one reader serves both encodings. */
#pragma once

#include "common/formats/otlp_schema.h"

/* *out lives in `arena`, and has the layout of *revision: 1.7, or else the newest, since JSON
 * names its fields. Unknown keys are skipped. Fails with ERR_INVALID or the arena's error. */
bool otlp_json_to_protobuf(struct arena *arena, struct bytes text, struct bytes *out,
                           enum otlp_revision *revision, struct err *err) MUST_USE;
