/* api.h: flarestack.v1.QueryService. proto/flarestack/v1/query.proto says what each call means. */
#pragma once

#include "common/base/arena.h"
#include "proto/flarestack/v1/query.pb-c.h"

#define API_SERVICE "/flarestack.v1.QueryService/"

struct frontend;

bool api_mount(struct frontend *frontend, struct err *err) MUST_USE;

/* The value of an enum whose name ends in `word`, in either case: "svg" for FORMAT_SVG. Fails with
 * ERR_INVALID. */
bool api_enum_value(const ProtobufCEnumDescriptor *descriptor, const char *word, int *out,
                    struct err *err) MUST_USE;

/* The route of the method that takes this request. */
const char *api_path(const ProtobufCMessage *request);

/* Answers a call in this process, for selections that all bring their own file. Returns the
 * response, in `arena`, or NULL. */
void *api_answer_locally(struct arena *arena, const ProtobufCMessage *request, struct err *err)
    MUST_USE;
