package main

import (
	"slices"
	"time"

	"flarestack/bench/workload"
)

const day = 24 * time.Hour

// size holds everything that differs between a long run and a short one.
type size struct {
	DenseSpan     time.Duration
	DenseSlowdown int // Multiplies the 15 s and 1 min intervals.
	MonthInterval time.Duration
	LiveSpan      time.Duration
	OTLPProfiles  int
	JFRUploads    int
	PeerLevel     int64 // The compaction level that Pyroscope's long loads are driven to.
	Repeats       int   `json:"-"` // How often each query is timed.
}

var sizes = map[string]size{
	"full":  {2 * time.Hour, 1, 5 * time.Minute, 5 * time.Minute, 26000, 600, 3, 3},
	"quick": {time.Hour, 12, 8 * time.Hour, 15 * time.Second, 1300, 20, 1, 1},
}

type sourceMaker func(corpus *workload.Corpus, seed uint64, end time.Time) (workload.Source, error)

// scenario is one load, in a data directory of its own, and the queries that follow it.
type scenario struct {
	name   string
	source sourceMaker
	// The most requests that await a reply at once.
	inFlight int
	// Send each request when it is due, not as fast as the server answers.
	realTime bool
	// Flarestack alone, with requests generated as they are sent.
	alone     bool
	peerLevel int64
	// The lengths of the ranges that are timed. Each ends with the data.
	ranges []time.Duration
}

func fleet(f workload.Fleet) sourceMaker {
	return func(corpus *workload.Corpus, seed uint64, end time.Time) (workload.Source, error) {
		return f.Source(corpus, seed, end), nil
	}
}

// dense is 40 services on 100 pods. The first, which is queried, has 10 pods.
func dense(span time.Duration, slowdown int) sourceMaker {
	return fleet(workload.Fleet{
		Pods:            slices.Concat([]int{10}, slices.Repeat([]int{5}, 4), slices.Repeat([]int{2}, 35)),
		Span:            span,
		CPUInterval:     15 * time.Second * time.Duration(slowdown),
		HeapInterval:    time.Minute * time.Duration(slowdown),
		ReleaseInterval: 100 * time.Minute,
	})
}

func month(interval time.Duration, quickGzip bool) sourceMaker {
	return fleet(workload.Fleet{
		Pods: []int{10}, Span: 30 * day, CPUInterval: interval, ReleaseInterval: 3 * day, QuickGzip: quickGzip,
	})
}

func otlp(processes, services, profiles int) sourceMaker {
	host := workload.Host{Processes: processes, Services: services, Exports: max(1, profiles/processes)}
	return func(corpus *workload.Corpus, seed uint64, end time.Time) (workload.Source, error) {
		return host.Source(corpus, seed, end), nil
	}
}

func jfr(uploads int) sourceMaker {
	return func(corpus *workload.Corpus, _ uint64, end time.Time) (workload.Source, error) {
		return workload.Java{Pods: 20, Uploads: uploads}.Source(corpus, end)
	}
}

func (s size) scenarios() []scenario {
	// Pyroscope answers after half a second, so it needs this many requests to keep a core busy.
	const inFlight = 64
	short, long := []time.Duration{15 * time.Minute, time.Hour}, []time.Duration{day, 30 * day}
	return []scenario{
		{name: "dense", source: dense(s.DenseSpan, s.DenseSlowdown), inFlight: inFlight, peerLevel: s.PeerLevel, ranges: short},
		{name: "month", source: month(s.MonthInterval, false), inFlight: inFlight, peerLevel: s.PeerLevel, ranges: long},
		{name: "tenfold", source: month(s.MonthInterval/10, true), inFlight: inFlight, alone: true, ranges: long},
		{name: "live", source: dense(s.LiveSpan, 1), inFlight: inFlight, realTime: true},
		{name: "otlp-60", source: otlp(60, 12, s.OTLPProfiles), inFlight: 2},
		{name: "otlp-1300", source: otlp(1300, 100, s.OTLPProfiles), inFlight: 1},
		{name: "jfr", source: jfr(s.JFRUploads), inFlight: 8},
	}
}
