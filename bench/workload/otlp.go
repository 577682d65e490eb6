package workload

import (
	"encoding/binary"
	"fmt"
	"time"

	"flarestack/bench/wire"
)

// Host describes a whole-host profiler that exports OTLP (schema 1.10) in the shape of the
// OpenTelemetry eBPF profiler: one resource per process, a few samples each, timestamps for values.
type Host struct {
	Processes int // Profiles in each export.
	Services  int
	Exports   int
}

const (
	exportInterval = 5 * time.Second
	otlpPeriodNs   = 50e6
	// A process has from 1 to this many samples in an export, 5 on average.
	maxProcessTicks   = 9
	threadsPerProcess = 4
)

type hostSource struct {
	Host
	seed    uint64
	startNs int64
	build   *build
}

// Source returns the exports that end at end.
func (h Host) Source(corpus *Corpus, seed uint64, end time.Time) Source {
	start := end.Add(-time.Duration(h.Exports) * exportInterval)
	return &hostSource{h, seed, start.UnixNano() + 1, corpus.cpu.rank(seed).release(0)}
}

func (s *hostSource) Len() int { return s.Exports }

func (s *hostSource) Rows(i int) []Row {
	rows := make([]Row, s.Processes)
	for process := range rows {
		service := ServiceName(process % s.Services)
		rows[process] = Row{
			Type:    TypeCPU,
			TimeNs:  s.startNs + int64(i)*int64(exportInterval),
			Service: service,
			Pod:     fmt.Sprintf("%s-%d", service, process/s.Services),
			Total:   int64(1+hash(s.seed, uint64(i), uint64(process))%maxProcessTicks) * otlpPeriodNs,
		}
	}
	return rows
}

func stringAttribute(key, value string) wire.Message {
	return wire.Message{}.Text(1, key).Bytes(2, wire.Message{}.Text(1, value))
}

func (s *hostSource) Request(i int) (Request, error) {
	w := newSymbolWriter(s.build)
	defer symbolWriters.Put(w)
	random := newRandom(hash(s.seed, uint64(i), 6))
	var export wire.Message
	var ranks []uint64
	stackIndexes := map[uint64]int64{}
	for process, row := range s.Rows(i) {
		profile := wire.Message{}.Bytes(1, w.valueType("samples", "count"))
		for _, d := range drawRanks(random, int(row.Total/otlpPeriodNs)) {
			if stackIndexes[d.rank] == 0 {
				ranks = append(ranks, d.rank)
				stackIndexes[d.rank] = int64(len(ranks))
			}
			var times []byte
			for range d.count {
				times = binary.LittleEndian.AppendUint64(times, uint64(row.TimeNs+random.Int64N(int64(exportInterval))))
			}
			thread := wire.Message{}.Element(firstThreadAttribute + random.Int64N(threadsPerProcess))
			profile = profile.Bytes(2, wire.Message{}.Int(1, stackIndexes[d.rank]).Bytes(2, thread).Bytes(5, times))
		}
		profile = profile.Fixed64(3, row.TimeNs).Int(4, int64(exportInterval)).
			Bytes(5, w.valueType("cpu", "nanoseconds")).Int(6, otlpPeriodNs)
		resource := wire.Message{}.
			Bytes(1, stringAttribute("service.name", row.Service)).
			Bytes(1, stringAttribute("k8s.pod.name", row.Pod)).
			Bytes(1, wire.Message{}.Text(1, "process.pid").Bytes(2, wire.Message{}.Int(3, int64(1000+process))))
		export = export.Bytes(1, wire.Message{}.Bytes(1, resource).Bytes(2, wire.Message{}.Bytes(2, profile)))
	}
	return Request{
		Path:            "/v1development/profiles",
		ContentType:     "application/x-protobuf",
		ContentEncoding: "gzip",
		Body:            compress(export.Bytes(2, w.otlpDictionary(ranks))),
	}, nil
}

// Positions in the dictionary's table of attributes.
const (
	buildIDAttribute = 1 + iota
	frameTypeAttribute
	firstThreadAttribute
)

// otlpDictionary encodes the stacks of the ranks, numbered from 1, and all that they refer to.
func (w *symbolWriter) otlpDictionary(ranks []uint64) wire.Message {
	for _, table := range []int{1, 2, 3, 4, 6, 7} {
		w.out = w.out.Bytes(table, nil)
	}
	attribute := func(key, value string) {
		w.out = w.out.Bytes(6, wire.Message{}.Int(1, w.text(key)).Bytes(2, wire.Message{}.Text(1, value)))
	}
	attribute("process.executable.build_id.gnu", fmt.Sprintf("%016x", w.build.id))
	attribute("profile.frame.type", "go")
	for thread := range threadsPerProcess {
		attribute("thread.name", fmt.Sprintf("worker-%d", thread))
	}
	w.out = w.out.Bytes(1, wire.Message{}.Int(1, textStart).Int(2, textStart+textSize).
		Int(4, w.text("server")).Bytes(5, []byte{buildIDAttribute}))
	for _, rank := range ranks {
		w.outer = w.outer[:0].Bytes(1, w.packStack(w.build.stackAt(rank, &w.derived)))
		w.out = w.out.Bytes(7, w.outer)
	}
	for _, location := range w.locations.order {
		w.outer = w.outer[:0].Int(1, 1).Int(2, w.build.address(location))
		w.appendLines(3, location)
		w.outer = w.outer.Bytes(4, []byte{frameTypeAttribute})
		w.out = w.out.Bytes(2, w.outer)
	}
	for _, index := range w.functions.order {
		f := w.build.functions[index]
		w.outer = w.outer[:0].Int(1, w.strings.of(f.name)).Int(3, w.strings.of(f.file))
		w.out = w.out.Bytes(3, w.outer)
	}
	w.appendStrings(5)
	return w.out
}
