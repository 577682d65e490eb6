/* schema.h: what both directions of the JSON mapping need to know about a field. */
#pragma once

#include <ctype.h>
#include <protobuf-c/protobuf-c.h>

#include "common/base/bytes.h"

/* protobuf-c keeps no mark of a map, so it is told by the entry type that protoc makes up. */
static inline bool schema_is_map(const ProtobufCMessageDescriptor *parent,
                                 const ProtobufCFieldDescriptor *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED || field->type != PROTOBUF_C_TYPE_MESSAGE)
        return false;
    const ProtobufCMessageDescriptor *entry = field->descriptor;
    size_t size = strlen(parent->name);
    return entry->n_fields == 2 && strcmp(entry->fields[0].name, "key") == 0 &&
           strcmp(entry->fields[1].name, "value") == 0 &&
           strncmp(entry->name, parent->name, size) == 0 && entry->name[size] == '.' &&
           bytes_has_suffix(bytes_of(entry->name), BYTES("Entry"));
}

/* Takes the next character of the JSON name off a field's name. 0 at the end. */
static inline uint8_t schema_next_json_char(const char **name)
{
    bool capital = false;
    for (; **name == '_'; ++*name)
        capital = true;
    if (!**name)
        return 0;
    uint8_t c = (uint8_t) * (*name)++;
    return capital ? (uint8_t)toupper(c) : c;
}
