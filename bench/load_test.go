package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"flarestack/bench/workload"
)

// rig is a small load for the real flarestack executable.
type rig struct {
	options  options
	corpus   *workload.Corpus
	scenario scenario
	source   workload.Source
	end      time.Time
}

func newRig(t *testing.T) *rig {
	corpus, err := workload.OpenCorpus(os.Getenv("CORPUS"))
	if err != nil || os.Getenv("FLARESTACK") == "" {
		t.Fatalf("set CORPUS and FLARESTACK, as `make test-bench` does (%v)", err)
	}
	r := &rig{
		options:  options{dir: t.TempDir(), flarestack: os.Getenv("FLARESTACK")},
		corpus:   corpus,
		scenario: scenario{name: "month", inFlight: 4, ranges: []time.Duration{30 * day}},
		end:      time.Now().Truncate(time.Minute),
	}
	if r.source, err = month(3*day, false)(corpus, 1, r.end); err != nil {
		t.Fatal(err)
	}
	return r
}

// load runs as a new invocation would, knowing only what the working directory holds.
func (r *rig) load(ctx context.Context, t *testing.T, source workload.Source) (*side, error) {
	sides, err := r.options.sides(r.scenario, false)
	if err != nil {
		t.Fatal(err)
	}
	return sides[0], (&loader{side: sides[0], scenario: r.scenario, source: source}).run(ctx, r.end)
}

// hooked lets a test replace the index of each request as it is sent.
type hooked struct {
	workload.Source
	hook func(i int) int
}

func (h hooked) Request(i int) (workload.Request, error) { return h.Source.Request(h.hook(i)) }

func TestAnInterruptedLoadResumesAndIsTimed(t *testing.T) {
	const interruptAt = 40
	r := newRig(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	first, err := r.load(ctx, t, hooked{r.source, func(i int) int {
		if i == interruptAt {
			interrupt()
		}
		return i
	}})
	if !errors.Is(err, context.Canceled) || first.Acknowledged <= interruptAt || first.Checked {
		t.Fatalf("stopped after %d requests with %v", first.Acknowledged, err)
	}
	second, err := r.load(t.Context(), t, hooked{r.source, func(i int) int {
		if i < first.Acknowledged {
			t.Errorf("request %d was sent again", i)
		}
		return i
	}})
	if err != nil || !second.Checked || second.Profiles != r.source.Len() || second.Stored.Bytes == 0 {
		t.Fatalf("%v, %+v", err, second.result)
	}
	queries := timedQueries(r.scenario, r.source, r.end)
	if err := timeQueries(t.Context(), r.scenario, []*side{second}, queries, r.end, 1); err != nil {
		t.Fatal(err)
	}
	if cold := queryTime("30 d, one pod", true).of(&second.result); !(cold > 0) {
		t.Errorf("timed at %v", cold)
	}
}

func TestOtherBucketsAndProcessesGiveTheSameAnswers(t *testing.T) {
	r := newRig(t)
	r.options.minio, r.options.repeats = "minio", 1
	small := dense(time.Minute, 4)
	hour := []time.Duration{time.Hour}
	run := func(sc scenario) *result {
		t.Helper()
		sc.source, sc.inFlight, sc.fewQueries = small, 16, true
		if err := r.options.runScenario(t.Context(), "run", plan{Seed: 1, End: r.end}, r.corpus, sc); err != nil {
			t.Fatalf("%s: %v", sc.name, err)
		}
		sides, err := r.options.sides(sc, false)
		if err != nil {
			t.Fatal(err)
		}
		return &sides[0].result
	}
	if multiple := zlibMultiple.of(run(scenario{name: "dense"})); !(multiple > 0) {
		t.Errorf("%v times zlib", multiple)
	}
	remote := run(scenario{name: "remote", copyOf: "dense", remote: true, ranges: hour})
	if cold := queryTime("1 h, whole", true).of(remote); !(cold >= bucketDelay.Seconds()) || !(queryReads("1 h, whole", true).of(remote) > 0) {
		t.Errorf("a cold query missed the proxy: %+v", remote.Queries["1 h, whole"])
	}
	busy := run(scenario{name: "busy", copyOf: "dense", sequel: later(small, 3*time.Minute), ranges: hour})
	if c := busy.Contention; len(c.Idle) == 0 || c.Alone.Profiles == 0 || c.Alone.Profiles != c.Queried.Profiles {
		t.Errorf("%+v", c)
	}
	apart := run(scenario{name: "roles", roles: true})
	if apart.Usage.Roles["distributor"].CPUSeconds <= 0 || int(apart.Work.Datasets) != apart.Profiles {
		t.Errorf("%+v", apart)
	}
}

func TestALostProfileStopsTheBenchmark(t *testing.T) {
	r := newRig(t)
	loaded, err := r.load(t.Context(), t, hooked{r.source, func(i int) int { return max(i, 1) }})
	if err == nil || !strings.Contains(err.Error(), "wrong total") || loaded.Checked {
		t.Fatalf("got %v", err)
	}
}
