package workload

import (
	"fmt"
	"sync"

	"flarestack/bench/wire"
)

// symbolWriter numbers the locations, functions and strings that one request uses.
type symbolWriter struct {
	build                         *build
	locations, functions, strings numbering
	// Strings that the program does not have. They are keyed after its own.
	extra []string
	// Scratch space for three levels of nesting.
	out, outer, inner wire.Message
	derived           [maxDepth]int32
}

var symbolWriters = sync.Pool{New: func() any { return new(symbolWriter) }}

const maxExtraStrings = 64

func newSymbolWriter(b *build) *symbolWriter {
	w := symbolWriters.Get().(*symbolWriter)
	w.build, w.extra, w.out = b, w.extra[:0], w.out[:0]
	w.locations.reset(len(b.locations))
	w.functions.reset(len(b.functions))
	w.strings.reset(len(b.strings) + maxExtraStrings)
	return w
}

// text returns the number of a string that is not the program's.
func (w *symbolWriter) text(s string) int64 {
	i := 0
	for i < len(w.extra) && w.extra[i] != s {
		i++
	}
	if i == len(w.extra) {
		w.extra = append(w.extra, s)
	}
	return w.strings.of(int32(len(w.build.strings) + i))
}

func (w *symbolWriter) valueType(name, unit string) wire.Message {
	return wire.Message{}.Int(1, w.text(name)).Int(2, w.text(unit))
}

// packStack returns the stack's location numbers, in w.inner.
func (w *symbolWriter) packStack(s stack) wire.Message {
	w.inner = w.inner[:0]
	for _, location := range s {
		w.inner = w.inner.Element(w.locations.of(location))
	}
	return w.inner
}

// appendLines adds a location's lines to w.outer. pprof and OTLP share the Line message.
func (w *symbolWriter) appendLines(field int, location int32) {
	for _, l := range w.build.linesOf(location) {
		w.inner = w.inner[:0].Int(1, w.functions.of(l.function)).Int(2, int64(l.number))
		w.outer = w.outer.Bytes(field, w.inner)
	}
}

func (w *symbolWriter) appendStrings(field int) {
	w.out = w.out.Text(field, "")
	for _, key := range w.strings.order {
		if own := w.build.strings; int(key) < len(own) {
			w.out = w.out.Text(field, own[key])
		} else {
			w.out = w.out.Text(field, w.extra[int(key)-len(own)])
		}
	}
}

func (w *symbolWriter) appendSample(s stack, label wire.Message, values ...int64) {
	w.outer = w.outer[:0].Bytes(1, w.packStack(s))
	w.inner = w.inner[:0]
	for _, value := range values {
		w.inner = w.inner.Element(value)
	}
	w.outer = w.outer.Bytes(2, w.inner)
	if label != nil {
		w.outer = w.outer.Bytes(3, label)
	}
	w.out = w.out.Bytes(2, w.outer)
}

// finishPprof adds the symbols, as Go's runtime writes them, and releases the writer.
func (w *symbolWriter) finishPprof(timeNs int64) []byte {
	defer symbolWriters.Put(w)
	w.out = w.out.Int(9, timeNs).Int(10, profileDurationNs)
	w.out = w.out.Bytes(3, wire.Message{}.Int(1, 1).Int(2, textStart).Int(3, textStart+textSize).
		Int(5, w.text("/usr/bin/server")).Int(6, w.text(fmt.Sprintf("%016x", w.build.id))).Int(7, 1))
	for i, location := range w.locations.order {
		w.outer = w.outer[:0].Int(1, int64(i+1)).Int(2, 1).Int(3, w.build.address(location))
		w.appendLines(4, location)
		w.out = w.out.Bytes(4, w.outer)
	}
	for i, index := range w.functions.order {
		f := w.build.functions[index]
		name := w.strings.of(f.name)
		w.outer = w.outer[:0].Int(1, int64(i+1)).Int(2, name).Int(3, name).
			Int(4, w.strings.of(f.file)).Int(5, w.build.firstLine[index]+int64(w.build.shift[index]))
		w.out = w.out.Bytes(5, w.outer)
	}
	w.appendStrings(6)
	return w.build.gzip(w.out)
}

const (
	profileDurationNs = 15e9
	cpuPeriodNs       = 10e6
	heapPeriodBytes   = 512 << 10
	// What one heap sample stands for.
	objectsPerSample = 1024
	// Allocation sites up to this rank hold live memory.
	liveRanks = 150
)

var endpoints = []string{"/cart", "/checkout", "/health", "/login", "/orders", "/products", "/search", "/users"}

// cpuProfile encodes a gzipped CPU profile of the given number of 100 Hz ticks.
func cpuProfile(b *build, seed uint64, timeNs int64, ticks int, labelled bool) []byte {
	w := newSymbolWriter(b)
	cpu := w.valueType("cpu", "nanoseconds")
	w.out = w.out.Bytes(1, w.valueType("samples", "count")).Bytes(1, cpu).Bytes(11, cpu).Int(12, cpuPeriodNs)
	random := newRandom(seed)
	var label wire.Message
	for _, d := range drawRanks(random, ticks) {
		if labelled {
			// Code is reached from a few endpoints, not from all.
			endpoint := endpoints[(d.rank+random.Uint64N(3))%uint64(len(endpoints))]
			label = label[:0].Int(1, w.text("endpoint")).Int(2, w.text(endpoint))
		}
		w.appendSample(b.stackAt(d.rank, &w.derived), label, d.count, d.count*cpuPeriodNs)
	}
	return w.finishPprof(timeNs)
}

// heapProfile encodes a gzipped heap profile as the Go SDK sends it: allocations are deltas.
func heapProfile(b *build, seed uint64, timeNs int64, samples int) []byte {
	w := newSymbolWriter(b)
	for _, kind := range []string{"alloc", "inuse"} {
		w.out = w.out.Bytes(1, w.valueType(kind+"_objects", "count")).Bytes(1, w.valueType(kind+"_space", "bytes"))
	}
	w.out = w.out.Bytes(11, w.valueType("space", "bytes")).Int(12, heapPeriodBytes)
	random := newRandom(seed)
	var label wire.Message
	for _, d := range drawRanks(random, samples) {
		size := int64(16 * (1 + hash(b.seed, d.rank)%64))
		objects := d.count * objectsPerSample
		var live int64
		if d.rank < liveRanks {
			live = (1 + random.Int64N(8)) * heapPeriodBytes / size
		}
		label = label[:0].Int(1, w.text("bytes")).Int(3, size)
		w.appendSample(b.stackAt(d.rank, &w.derived), label, objects, objects*size, live, live*size)
	}
	return w.finishPprof(timeNs)
}

// pushRequest wraps one profile for push.v1.PusherService. labels alternates names and values.
func pushRequest(id uint64, profile []byte, labels ...string) Request {
	var series wire.Message
	for i := 0; i < len(labels); i += 2 {
		series = series.Bytes(1, wire.Message{}.Text(1, labels[i]).Text(2, labels[i+1]))
	}
	uuid := fmt.Sprintf("%08x-0000-4000-8000-%012x", id>>32, id&0xffffffff)
	series = series.Bytes(2, wire.Message{}.Bytes(1, profile).Text(2, uuid))
	return Request{
		Path:        "/push.v1.PusherService/Push",
		ContentType: "application/proto",
		Body:        wire.Message{}.Bytes(1, series),
	}
}

// Filler returns a request with the smallest useful profile: one sample of one frame.
func Filler(service string, timeNs int64) Request {
	profile := &Profile{
		strings:   []string{"filler"},
		functions: []function{{}},
		locations: [][]line{{{0, 1}}},
	}
	w := newSymbolWriter((&ranking{program: &program{Profile: profile, firstLine: []int64{1}}}).release(0))
	cpu := w.valueType("cpu", "nanoseconds")
	w.out = w.out.Bytes(1, cpu).Bytes(11, cpu).Int(12, cpuPeriodNs)
	w.appendSample(stack{0}, nil, cpuPeriodNs)
	return pushRequest(uint64(timeNs), w.finishPprof(timeNs), "__name__", "filler", "service_name", service)
}
