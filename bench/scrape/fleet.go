package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"flarestack/bench/wire"
)

const (
	fieldSample   = 2
	fieldDuration = 10
	fieldValues   = 2
)

// endpoints holds, by path, what a target answers the first time, the second time, and so on.
type endpoints map[string][][]byte

// The first `counters` values of a sample count from the process's start.
var files = []struct {
	path, file string
	counters   int
}{
	{"allocs", "go-heap-uncompressed.pb", 2},
	{"block", "go-block-uncompressed.pb", 2},
	{"mutex", "go-mutex.pb.gz", 2},
	{"goroutine", "go-goroutine.pb.gz", 0},
	{"profile", "go-cpu-small.pb.gz", 0},
}

func readInflated(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil || filepath.Ext(path) != ".gz" {
		return data, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func deflate(data []byte) []byte {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // As Go's runtime does.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}

func put(m wire.Message, field wire.Field) wire.Message {
	if field.Data != nil {
		return m.Bytes(field.Number, field.Data)
	}
	return m.Int(field.Number, field.Value)
}

func growSample(d *wire.Decoder, sample []byte, counters int) []byte {
	var out, values wire.Message
	fields := d.Parse(sample)
	for i, value := range d.Ints(fields, fieldValues) {
		if i < counters {
			value += value/10 + 1
		}
		values = values.Element(value)
	}
	for _, field := range fields {
		if field.Number != fieldValues {
			out = put(out, field)
		}
	}
	return out.Bytes(fieldValues, values)
}

// grow gives the next state of a cumulative profile, which has no duration.
func grow(d *wire.Decoder, profile []byte, counters int, share float64, random *rand.Rand) []byte {
	var out wire.Message
	for _, field := range d.Parse(profile) {
		if field.Number == fieldSample && random.Float64() < share {
			field.Data = growSample(d, field.Data, counters)
		}
		if field.Number != fieldDuration {
			out = put(out, field)
		}
	}
	return out
}

func loadEndpoints(corpus string, states int, share float64) (endpoints, error) {
	all := endpoints{}
	random := rand.New(rand.NewPCG(1, 1))
	var decoder wire.Decoder
	for _, f := range files {
		profile, err := readInflated(filepath.Join(corpus, "pprof", f.file))
		if err != nil {
			return nil, err
		}
		path := "/debug/pprof/" + f.path
		for range states {
			if f.counters > 0 {
				profile = grow(&decoder, profile, f.counters, share, random)
			}
			all[path] = append(all[path], deflate(profile))
		}
		fmt.Printf("%s: %d samples, %d bytes gzipped\n", f.path,
			len(decoder.Parse(profile).All(fieldSample)), len(all[path][0]))
	}
	return all, decoder.Err
}

type fleet struct {
	addresses []string
	servers   []*http.Server
	served    atomic.Int64
}

func (f *fleet) handler(states [][]byte) http.HandlerFunc {
	var asked atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		seconds, _ := strconv.Atoi(r.FormValue("seconds"))
		select {
		case <-time.After(time.Duration(seconds) * time.Second):
			_, _ = w.Write(states[min(int(asked.Add(1)), len(states))-1])
			f.served.Add(1)
		case <-r.Context().Done():
		}
	}
}

func serveFleet(profiles endpoints, count int) *fleet {
	f := &fleet{}
	for range count {
		mux := http.NewServeMux()
		for path, states := range profiles {
			mux.Handle(path, f.handler(states))
		}
		listener, server := listen(), &http.Server{Handler: mux}
		go func() { _ = server.Serve(listener) }()
		f.addresses = append(f.addresses, listener.Addr().String())
		f.servers = append(f.servers, server)
	}
	return f
}

func (f *fleet) close() {
	for _, server := range f.servers {
		_ = server.Close()
	}
}
