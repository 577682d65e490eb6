package workload

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Corpus holds the real programs that profiles are drawn from.
type Corpus struct {
	dir       string
	cpu, heap *program
}

// OpenCorpus reads the corpus in dir.
func OpenCorpus(dir string) (*Corpus, error) {
	cpu, err := loadProgram(filepath.Join(dir, "pprof/go-cpu-large.pb.gz"))
	if err != nil {
		return nil, err
	}
	heap, err := loadProgram(filepath.Join(dir, "pprof/go-heap-alloc-objects-huge.pb.gz"))
	return &Corpus{dir, cpu, heap}, err
}

// Fleet describes Go services that push pprof.
type Fleet struct {
	Pods         []int // For each service, its number of pods.
	Span         time.Duration
	CPUInterval  time.Duration
	HeapInterval time.Duration // 0 for no heap profiles.
	// A release moves lines and replaces every pod. The first service is released at multiples of
	// this interval, the others at seeded offsets from them.
	ReleaseInterval time.Duration
	// Compress with ISA-L, for a load so large that Go's gzip would take much of its time.
	QuickGzip bool
}

const (
	meanCPUTicks    = 700
	meanHeapSamples = 500
	// One service in this many puts a label on each CPU sample.
	labelledEvery = 5
)

// ServiceName names service i of a workload.
func ServiceName(i int) string { return fmt.Sprintf("service-%02d", i) }

type push struct {
	timeNs       int64
	service, pod int16
	release      int16
	heap         bool
}

type buildKey struct {
	service, release int16
	heap             bool
}

type fleetSource struct {
	seed   uint64
	pushes []push // In order of time.
	builds map[buildKey]func() *build
}

// Source schedules the fleet's profiles over the span that ends at end.
func (f Fleet) Source(corpus *Corpus, seed uint64, end time.Time) Source {
	source := &fleetSource{seed: seed, builds: map[buildKey]func() *build{}}
	start := end.Add(-f.Span).UnixNano()
	for service := range f.Pods {
		source.schedule(f, corpus.cpu, start, f.CPUInterval, push{service: int16(service)})
		if f.HeapInterval > 0 {
			source.schedule(f, corpus.heap, start, f.HeapInterval, push{service: int16(service), heap: true})
		}
	}
	slices.SortStableFunc(source.pushes, func(a, b push) int { return cmp.Compare(a.timeNs, b.timeNs) })
	return source
}

// schedule adds the pushes of one service and kind of profile.
func (s *fleetSource) schedule(f Fleet, p *program, startNs int64, interval time.Duration, next push) {
	serviceSeed := hash(s.seed, uint64(next.service))
	ranked := sync.OnceValue(func() *ranking { return p.rank(serviceSeed) })
	var releaseOffset time.Duration
	if next.service > 0 {
		releaseOffset = time.Duration(serviceSeed % uint64(f.ReleaseInterval))
	}
	for pod := range f.Pods[next.service] {
		phase := time.Duration(hash(serviceSeed, uint64(pod)) % uint64(interval-5*time.Millisecond))
		for at := phase; at < f.Span; at += interval {
			// Real clocks jitter. Odd nanoseconds also keep profiles off the ends of query ranges.
			jitter := int64(hash(serviceSeed, uint64(at)) % uint64(2*time.Millisecond))
			next.timeNs = (startNs + int64(at) + jitter) | 1
			next.pod, next.release = int16(pod), int16((at+releaseOffset)/f.ReleaseInterval)
			s.pushes = append(s.pushes, next)
			if key := (buildKey{next.service, next.release, next.heap}); s.builds[key] == nil {
				s.builds[key] = sync.OnceValue(func() *build {
					b := ranked().release(int(key.release))
					if f.QuickGzip {
						b.gzip = compressQuickly
					}
					return b
				})
			}
		}
	}
}

func (s *fleetSource) Len() int { return len(s.pushes) }

// samples is how many samples profile i takes: the mean, give or take a third.
func (s *fleetSource) samples(i int) int {
	mean := meanCPUTicks
	if s.pushes[i].heap {
		mean = meanHeapSamples
	}
	return int(float64(mean) * (2 + 2*unit(hash(s.seed, uint64(i), 3))) / 3)
}

func (s *fleetSource) Rows(i int) []Row {
	p := s.pushes[i]
	service := ServiceName(int(p.service))
	replicaSet := hash(s.seed, uint64(p.service), uint64(p.release))
	row := Row{
		Type:    TypeCPU,
		TimeNs:  p.timeNs,
		Service: service,
		Version: fmt.Sprintf("v1.%d.0", p.release),
		Pod:     fmt.Sprintf("%s-%010x-%05x", service, replicaSet>>24, hash(replicaSet, uint64(p.pod))>>44),
		Total:   int64(s.samples(i)) * cpuPeriodNs,
	}
	if p.heap {
		row.Type, row.Total = TypeHeap, int64(s.samples(i))*objectsPerSample
	}
	return []Row{row}
}

// profile returns the gzipped pprof of request i.
func (s *fleetSource) profile(i int) []byte {
	p := s.pushes[i]
	b := s.builds[buildKey{p.service, p.release, p.heap}]()
	seed := hash(s.seed, uint64(i), 4)
	if p.heap {
		return heapProfile(b, seed, p.timeNs, s.samples(i))
	}
	return cpuProfile(b, seed, p.timeNs, s.samples(i), p.service%labelledEvery == labelledEvery-1)
}

func (s *fleetSource) Request(i int) (Request, error) {
	row := s.Rows(i)[0]
	name := "process_cpu"
	if s.pushes[i].heap {
		name = "memory"
	}
	return pushRequest(hash(s.seed, uint64(i), 5), s.profile(i),
		"__name__", name, "__delta__", "false", "service_name", row.Service, "namespace", "production",
		"version", row.Version, "pod", row.Pod), nil
}
