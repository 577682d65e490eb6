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
	BusySpan      time.Duration
	RolesSlowdown int

	Repeats int `json:"-"` // How often each query is timed.
	// Leaves out the narrower selections, and the scenarios that are extra.
	Brief bool `json:"-"`
}

var sizes = map[string]size{
	"full": {
		DenseSpan: 2 * time.Hour, DenseSlowdown: 1, MonthInterval: 5 * time.Minute, LiveSpan: 5 * time.Minute,
		OTLPProfiles: 26000, JFRUploads: 600, PeerLevel: 3, BusySpan: 15 * time.Minute,
		RolesSlowdown: 1, Repeats: 3,
	},
	"quick": {
		DenseSpan: time.Hour, DenseSlowdown: 30, MonthInterval: day, LiveSpan: 10 * time.Second,
		OTLPProfiles: 1300, JFRUploads: 20, PeerLevel: 1, BusySpan: 2 * time.Minute,
		RolesSlowdown: 10, Repeats: 1, Brief: true,
	},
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
	// Generate requests as they are sent, and keep none.
	unspooled bool
	// The server beside Flarestack, if any.
	peer      string
	peerLevel int64
	// Flarestack as separate processes.
	roles bool
	// The bucket is S3, with a delay.
	remote bool
	// Each server starts with a copy of what it has loaded in this scenario.
	copyOf string
	// If set, this follows the copied source, and is sent amid queries of that.
	sequel sourceMaker
	// A brief run leaves it out, unless it is named.
	extra bool
	// Times only the flame graphs that have targets, and no query of flarestack.v1.
	fewQueries bool
	// The lengths of the ranges that are timed. Each ends with the data.
	ranges []time.Duration
}

func (sc scenario) onlyQueries() bool { return sc.copyOf != "" && sc.sequel == nil }

// later moves a source's end.
func later(source sourceMaker, by time.Duration) sourceMaker {
	return func(corpus *workload.Corpus, seed uint64, end time.Time) (workload.Source, error) {
		return source(corpus, seed, end.Add(by))
	}
}

func fleet(f workload.Fleet) sourceMaker {
	return func(corpus *workload.Corpus, seed uint64, end time.Time) (workload.Source, error) {
		return f.Source(corpus, seed, end), nil
	}
}

// The first service is the one that is queried.
const queriedPods = 10

// dense is 40 services on 100 pods.
func dense(span time.Duration, slowdown int) sourceMaker {
	return denseOf(slices.Concat([]int{queriedPods}, slices.Repeat([]int{5}, 4), slices.Repeat([]int{2}, 35)), span, slowdown)
}

func denseOf(pods []int, span time.Duration, slowdown int) sourceMaker {
	return fleet(workload.Fleet{
		Pods:            pods,
		Span:            span,
		CPUInterval:     15 * time.Second * time.Duration(slowdown),
		HeapInterval:    time.Minute * time.Duration(slowdown),
		ReleaseInterval: 100 * time.Minute,
	})
}

func month(interval time.Duration, quickGzip bool) sourceMaker {
	return fleet(workload.Fleet{
		Pods: []int{queriedPods}, Span: 30 * day, CPUInterval: interval, ReleaseInterval: 3 * day, QuickGzip: quickGzip,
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
	hour := []time.Duration{time.Hour}
	if s.Brief {
		short, long = hour, long[1:]
	}
	denseSource, monthSource := dense(s.DenseSpan, s.DenseSlowdown), month(s.MonthInterval, false)
	pyroscope := pyroscopeName
	return []scenario{
		{name: "dense", source: denseSource, inFlight: inFlight, peer: pyroscope, peerLevel: s.PeerLevel, ranges: short},
		{name: "month", source: monthSource, inFlight: inFlight, peer: pyroscope, peerLevel: s.PeerLevel, ranges: long},
		{name: "tenfold", source: month(s.MonthInterval/10, true), inFlight: inFlight, unspooled: true, ranges: long},
		{name: "live", source: dense(s.LiveSpan, 1), inFlight: inFlight, peer: pyroscope, realTime: true},
		{name: "otlp-60", source: otlp(60, 12, s.OTLPProfiles), inFlight: 2, peer: pyroscope},
		{name: "otlp-1300", source: otlp(1300, 100, s.OTLPProfiles), inFlight: 1, peer: pyroscope},
		{name: "jfr", source: jfr(s.JFRUploads), inFlight: 8, peer: pyroscope},

		{name: "s3-live", source: dense(s.LiveSpan, 1), inFlight: inFlight, peer: pyroscope, realTime: true, remote: true, extra: true},
		{name: "s3-dense", source: denseSource, peer: pyroscope, remote: true, copyOf: "dense", ranges: hour, fewQueries: true, extra: true},
		{name: "s3-month", source: monthSource, peer: pyroscope, remote: true, copyOf: "month", ranges: []time.Duration{30 * day},
			fewQueries: true, extra: true},
		// The gap keeps the two apart when the sequel's totals are checked.
		{name: "busy", source: denseSource, sequel: later(dense(s.BusySpan, 1), s.BusySpan+2*time.Minute), inFlight: inFlight,
			peer: pyroscope, copyOf: "dense", ranges: hour, fewQueries: true, extra: true},

		// Parca would need hours to take the whole of Dense, and to give each service's total.
		{name: "parca", source: denseOf([]int{queriedPods}, time.Hour, s.DenseSlowdown), inFlight: 8, peer: parcaName, ranges: hour, fewQueries: true, extra: true},

		{name: "roles-dense", source: dense(15*time.Minute, s.RolesSlowdown), inFlight: inFlight, roles: true, ranges: hour, extra: true},
		{name: "roles-otlp", source: otlp(60, 12, s.OTLPProfiles), inFlight: 16, roles: true, extra: true},
	}
}
