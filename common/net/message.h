/* message.h: protobuf-c messages to and from protobuf and proto3 JSON, within an arena.
 * A `message` is any generated struct. Never call free_unpacked on what these return.
 * Decoders fail with ERR_INVALID, with ERR_LIMIT for deep nesting, or with the arena's error. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/buffer.h"

#define MESSAGE_MAX_DEPTH 64

bool message_pack(struct arena *arena, const void *message, struct bytes *out, struct err *err)
    MUST_USE;

/* The result does not borrow `in`. NULL on failure. A string that holds a NUL is refused,
 * because protobuf-c would cut it there; whether it is UTF-8 is the caller's to check. */
void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                     struct bytes in, struct err *err) MUST_USE;

/* JSON names; 64-bit integers as strings; bytes in base64; enums by name; maps as objects. Zero
 * values are left out, except the chosen member of a oneof. */
bool message_to_json(struct arena *arena, const void *message, struct bytes *out, struct err *err)
    MUST_USE;

/* Turns JSON into protobuf bytes, so that one reader serves both codecs. Takes either spelling
 * of a name, integers as numbers or strings, and enums by name or number; skips unknown keys. */
bool message_json_to_proto(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                           struct bytes json, struct bytes *out, struct err *err) MUST_USE;

/* The same, then unpacked. NULL on failure. */
void *message_from_json(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                        struct bytes json, struct err *err) MUST_USE;
