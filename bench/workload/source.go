// Package workload makes the benchmark's requests. Request i of a source is a pure function of
// the seed and i, so that a load can resume anywhere and every server gets the same bytes.
package workload

import (
	"bytes"
	"compress/gzip"
	"math/rand/v2"
	"sync"
)

// The profile types whose totals are checked.
const (
	TypeCPU  = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
	TypeHeap = "memory:alloc_objects:count:space:bytes"
)

// Request is one HTTP POST.
type Request struct {
	Path            string
	ContentType     string
	ContentEncoding string
	Body            []byte
}

// Row is what one profile must add to the answers.
type Row struct {
	Type    string
	TimeNs  int64
	Service string
	Version string
	Pod     string
	Total   int64
}

// Source is a numbered list of requests. Its methods may run concurrently.
type Source interface {
	Len() int
	Request(i int) (Request, error)
	// Rows describes the profiles of request i without building it.
	Rows(i int) []Row
}

// hash mixes its arguments with the SplitMix64 finaliser.
func hash(parts ...uint64) uint64 {
	var state uint64
	for _, part := range parts {
		state = (state ^ part) + 0x9e3779b97f4a7c15
		state = (state ^ state>>30) * 0xbf58476d1ce4e5b9
		state = (state ^ state>>27) * 0x94d049bb133111eb
		state ^= state >> 31
	}
	return state
}

// unit maps a hash to (0, 1].
func unit(hashed uint64) float64 { return float64(hashed>>11+1) / (1 << 53) }

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, hash(seed))) }

// BestSpeed is the level of Go's own runtime/pprof.
var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return writer
}}

func compress(raw []byte) []byte {
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	out := bytes.NewBuffer(make([]byte, 0, len(raw)/2))
	writer.Reset(out)
	// Writes to memory cannot fail.
	_, _ = writer.Write(raw)
	_ = writer.Close()
	return out.Bytes()
}

// numbering gives consecutive numbers, from 1, to the small integers that it is shown.
type numbering struct {
	numbers []int32
	order   []int32
}

func (n *numbering) reset(size int) {
	for _, key := range n.order {
		n.numbers[key] = 0
	}
	n.order = n.order[:0]
	if len(n.numbers) < size {
		n.numbers = make([]int32, size)
	}
}

func (n *numbering) of(key int32) int64 {
	if n.numbers[key] == 0 {
		n.order = append(n.order, key)
		n.numbers[key] = int32(len(n.order))
	}
	return int64(n.numbers[key])
}
