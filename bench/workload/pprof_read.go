package workload

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"flarestack/bench/wire"
)

// function holds indexes into the profile's strings.
type function struct {
	name, file int32
	startLine  int64
}

type line struct {
	function int32
	number   int64
}

// stack holds indexes into the profile's locations, leaf first.
type stack []int32

type sample struct {
	stack  stack
	values []int64
}

// Profile is a decoded pprof file, with IDs turned into indexes.
type Profile struct {
	strings   []string
	functions []function
	locations [][]line // Each location's lines, innermost first.
	samples   []sample
}

// ReadProfile decodes a pprof file, gzipped or not.
func ReadProfile(path string) (*Profile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	profile, err := parseProfile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return profile, nil
}

func inflate(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func parseProfile(data []byte) (*Profile, error) {
	data, err := inflate(data)
	if err != nil {
		return nil, err
	}
	var decoder wire.Decoder
	resolve := func(indexes map[int64]int32, id int64) int32 {
		index, found := indexes[id]
		if !found {
			decoder.Err = errors.New("dangling reference")
		}
		return index
	}
	top := decoder.Parse(data)
	profile := &Profile{}
	strings, functions, locations := map[int64]int32{}, map[int64]int32{}, map[int64]int32{}
	for i, text := range top.All(6) {
		strings[int64(i)] = int32(i)
		profile.strings = append(profile.strings, string(text))
	}
	for i, encoded := range top.All(5) {
		fields := decoder.Parse(encoded)
		functions[fields.Int(1)] = int32(i)
		profile.functions = append(profile.functions, function{
			resolve(strings, fields.Int(2)), resolve(strings, fields.Int(4)), fields.Int(5)})
	}
	for i, encoded := range top.All(4) {
		fields := decoder.Parse(encoded)
		locations[fields.Int(1)] = int32(i)
		var lines []line
		for _, encodedLine := range fields.All(4) {
			lineFields := decoder.Parse(encodedLine)
			lines = append(lines, line{resolve(functions, lineFields.Int(1)), lineFields.Int(2)})
		}
		profile.locations = append(profile.locations, lines)
	}
	for _, encoded := range top.All(2) {
		fields := decoder.Parse(encoded)
		decoded := sample{values: decoder.Ints(fields, 2)}
		for _, id := range decoder.Ints(fields, 1) {
			decoded.stack = append(decoded.stack, resolve(locations, id))
		}
		if len(decoded.stack) > 0 && len(decoded.values) > 0 {
			profile.samples = append(profile.samples, decoded)
		}
	}
	return profile, decoder.Err
}
