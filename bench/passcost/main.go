// Command passcost measures the CPU of the background pass for regressions, against that of
// ingesting the same profiles. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/workload"
)

const senders = 16

type options struct {
	corpus, flarestack string
	span, interval     time.Duration
}

// metric adds up the series of one of the server's metrics.
func metric(s *server.Server, name string) (sum float64, err error) {
	reply, err := http.Get(s.URL() + "/metrics")
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllSubmatch(text, -1) {
		value, _ := strconv.ParseFloat(string(match[1]), 64)
		sum += value
	}
	return sum, err
}

func send(ctx context.Context, s *server.Server, source workload.Source, from, to int) error {
	var next atomic.Int64
	var group sync.WaitGroup
	failures := make([]error, senders)
	for i := range failures {
		group.Add(1)
		go func() {
			defer group.Done()
			for index := from + int(next.Add(1)) - 1; index < to && failures[i] == nil; index = from + int(next.Add(1)) - 1 {
				var request workload.Request
				if request, failures[i] = source.Request(index); failures[i] == nil {
					_, failures[i] = s.Post(ctx, request)
				}
			}
		}()
	}
	group.Wait()
	return errors.Join(failures...)
}

// spend starts the server, does the work and stops it. It gives the CPU time of the work.
func spend(ctx context.Context, s *server.Server, interval string, work func() error) (float64, error) {
	if err := s.Start(ctx, "--regression-interval", interval); err != nil {
		return 0, err
	}
	defer s.Stop()
	before, err := s.Usage(ctx)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := s.Usage(ctx)
	return after.CPUSeconds - before.CPUSeconds, err
}

// awaitPass returns when one round has visited every service.
func awaitPass(s *server.Server, services int) error {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		timed, err := metric(s, "flarestack_regression_pass_seconds_count")
		if err != nil {
			return err
		}
		if timed == 0 {
			continue
		}
		ok, err := metric(s, `flarestack_regression_visits_total\{result="ok"\}`)
		if err == nil && int(ok) != services {
			err = fmt.Errorf("the pass visited %g of %d services; see %s", ok, services, s.Dir)
		}
		return err
	}
	return errors.New("the pass did not end")
}

func run(o options) error {
	ctx := context.Background()
	corpus, err := workload.OpenCorpus(o.corpus)
	if err != nil {
		return err
	}
	fleet := workload.Fleet{
		Pods:            slices.Concat([]int{10}, slices.Repeat([]int{5}, 4), slices.Repeat([]int{2}, 35)),
		Span:            o.span,
		CPUInterval:     15 * time.Second,
		HeapInterval:    time.Minute,
		ReleaseInterval: 100 * time.Minute,
	}
	end := time.Now()
	source := fleet.Source(corpus, 1, end)
	dir, err := os.MkdirTemp("", "passcost")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &server.Server{Product: server.Flarestack{}, Binary: o.flarestack, Dir: dir}

	var ingest, passes float64
	sent := 0
	for until := end.Add(o.interval - o.span); sent < source.Len(); until = until.Add(o.interval) {
		to := sent
		for to < source.Len() && source.Rows(to)[0].TimeNs < until.UnixNano() {
			to++
		}
		ingested, err := spend(ctx, s, "0", func() error {
			return errors.Join(send(ctx, s, source, sent, to), s.Settle(ctx, s))
		})
		if err != nil {
			return err
		}
		// Six intervals are over before the next piece is in, so each of these passes also scans
		// for change points, which by default every sixth does.
		passed, err := spend(ctx, s, "1s", func() error { return awaitPass(s, len(fleet.Pods)) })
		if err != nil {
			return err
		}
		fmt.Printf("%d profiles: %.2f s to ingest, %.2f s for the pass\n", to-sent, ingested, passed)
		sent, ingest, passes = to, ingest+ingested, passes+passed
	}
	fmt.Printf("Ingest %.1f s, passes %.2f s: %.1f%%\n", ingest, passes, 100*passes/ingest)
	return nil
}

func main() {
	var o options
	flag.StringVar(&o.corpus, "corpus", "../shared/corpus", "directory of real profiles")
	flag.StringVar(&o.flarestack, "flarestack", "", "the flarestack executable")
	flag.DurationVar(&o.span, "span", time.Hour, "how much time to send")
	flag.DurationVar(&o.interval, "interval", time.Hour, "how much of it to send before each pass")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "passcost:", err)
		os.Exit(1)
	}
}
