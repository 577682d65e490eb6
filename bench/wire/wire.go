// Package wire reads and writes the protobuf wire format, which is all that the benchmark
// needs of protobuf.
package wire

import (
	"encoding/binary"
	"errors"
)

const (
	typeVarint  = 0
	typeFixed64 = 1
	typeBytes   = 2
	typeFixed32 = 5
)

// Message is an encoded message. Each method appends one field, as append does.
type Message []byte

func (m Message) tag(field, wireType int) Message {
	return binary.AppendUvarint(m, uint64(field<<3|wireType))
}

// Int appends a varint field, unless it is zero.
func (m Message) Int(field int, value int64) Message {
	if value == 0 {
		return m
	}
	return m.tag(field, typeVarint).Element(value)
}

// Element appends a varint without a tag: one element of a packed list.
func (m Message) Element(value int64) Message {
	return binary.AppendUvarint(m, uint64(value))
}

// Fixed32 appends a fixed32 field, or the bits of a float.
func (m Message) Fixed32(field int, value uint32) Message {
	return binary.LittleEndian.AppendUint32(m.tag(field, typeFixed32), value)
}

// Fixed64 appends a fixed64 field.
func (m Message) Fixed64(field int, value int64) Message {
	return binary.LittleEndian.AppendUint64(m.tag(field, typeFixed64), uint64(value))
}

// Bytes appends bytes, a nested message or a packed list, even if empty.
func (m Message) Bytes(field int, value []byte) Message {
	return append(m.tag(field, typeBytes).Element(int64(len(value))), value...)
}

// Text appends a string, even if empty.
func (m Message) Text(field int, value string) Message {
	return append(m.tag(field, typeBytes).Element(int64(len(value))), value...)
}

// Field is one decoded field. Data is nil unless the field is length-delimited.
type Field struct {
	Number int
	Value  int64
	Data   []byte
}

// Fields is a decoded message. A getter returns zero for an absent field.
type Fields []Field

// Decoder remembers the first error, so that a caller checks once after walking a nested message.
type Decoder struct{ Err error }

var errMalformed = errors.New("malformed protobuf")

func (d *Decoder) take(in *[]byte, size uint64) []byte {
	if size > uint64(len(*in)) {
		d.Err, *in = errMalformed, nil
		return make([]byte, 8)
	}
	taken := (*in)[:size:size]
	*in = (*in)[size:]
	return taken
}

func (d *Decoder) varint(in *[]byte) uint64 {
	value, size := binary.Uvarint(*in)
	if size <= 0 {
		d.Err, *in = errMalformed, nil
		return 0
	}
	*in = (*in)[size:]
	return value
}

// Parse splits a message into its fields, which borrow from it.
func (d *Decoder) Parse(in []byte) Fields {
	var fields Fields
	for len(in) > 0 && d.Err == nil {
		tag := d.varint(&in)
		field := Field{Number: int(tag >> 3)}
		switch tag & 7 {
		case typeVarint:
			field.Value = int64(d.varint(&in))
		case typeFixed64:
			field.Value = int64(binary.LittleEndian.Uint64(d.take(&in, 8)))
		case typeBytes:
			field.Data = d.take(&in, d.varint(&in))
		case typeFixed32:
			field.Value = int64(binary.LittleEndian.Uint32(d.take(&in, 4)))
		default:
			d.Err = errMalformed
		}
		fields = append(fields, field)
	}
	return fields
}

// Ints returns a repeated varint field, packed or not.
func (d *Decoder) Ints(fields Fields, number int) []int64 {
	var values []int64
	for _, field := range fields {
		if field.Number != number {
			continue
		}
		if field.Data == nil {
			values = append(values, field.Value)
		}
		for packed := field.Data; len(packed) > 0; {
			values = append(values, int64(d.varint(&packed)))
		}
	}
	return values
}

// Int returns a numeric field.
func (f Fields) Int(number int) int64 { return f.last(number).Value }

// Bytes returns a length-delimited field.
func (f Fields) Bytes(number int) []byte { return f.last(number).Data }

// All returns every occurrence of a length-delimited field.
func (f Fields) All(number int) [][]byte {
	var all [][]byte
	for _, field := range f {
		if field.Number == number {
			all = append(all, field.Data)
		}
	}
	return all
}

func (f Fields) last(number int) Field {
	for i := len(f) - 1; i >= 0; i-- {
		if f[i].Number == number {
			return f[i]
		}
	}
	return Field{}
}
