"""Protobuf by field number, so that tests share no code with the product."""

from collections import defaultdict


def varint(value):
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    """An int is a varint, str and bytes are length-delimited, and a list repeats the field."""
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    """Encodes {number: value}, leaving out None."""
    return b"".join(field(number, value) for number, value in fields.items() if value is not None)


def packed(values):
    return b"".join(map(varint, values))


def _read_varint(data, at):
    value = shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (value >> 63 << 64), at


def parse(data):
    """Gives {number: [values]}. Varints are signed 64-bit; everything else is bytes."""
    fields = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        if tag & 7 == 0:
            value, at = _read_varint(data, at)
        else:
            size, at = _read_varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            value, at = data[at : at + size], at + size
            assert len(value) == size, "truncated protobuf"
        fields[tag >> 3].append(value)
    return fields


def last(fields, number, default=0):
    return fields[number][-1] if fields[number] else default


def integers(values):
    """The integers of a repeated field, packed or not."""
    out = []
    for value in values:
        if isinstance(value, int):
            out.append(value)
            continue
        at = 0
        while at < len(value):
            item, at = _read_varint(value, at)
            out.append(item)
    return out
