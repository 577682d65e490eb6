// Command overload measures `flarestack serve` past its limits. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/workload"
)

const (
	// The share of its former rate at which a server counts as being at full speed again.
	recoveredShare = 0.9
	recoveryLimit  = time.Minute
	// Enough requests at once to keep the server busy.
	inFlight = 64
)

// rig is a running server, with a month of history for the queries to ask about.
type rig struct {
	*server.Server
	profiles *profiles
	span     time.Duration // Of each measurement.
	// Pushes a second that the server sustains.
	rate float64
}

func progress(format string, arguments ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, arguments...))
}

// recovery returns how long it takes until a whole second passes at full speed.
func (r *rig) recovery(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, recoveryLimit)
	defer cancel()
	pushes := r.newSender("steady")
	done := background(func() { pushes.saturate(ctx, inFlight) })
	defer func() { cancel(); <-done }()
	for before := 0; pause(ctx, time.Second); {
		now := pushes.tally.stored()
		if float64(now-before) >= recoveredShare*r.rate {
			return time.Since(start), nil
		}
		before = now
	}
	return 0, fmt.Errorf("not at full speed again after %v", recoveryLimit)
}

// measureRate counts the compaction that the pushes cause, which a longer load would have to pay.
func (r *rig) measureRate(ctx context.Context) error {
	pushing, cancel := context.WithTimeout(ctx, r.span)
	defer cancel()
	pushes, start := r.newSender("steady"), time.Now()
	pushes.saturate(pushing, inFlight)
	err := r.Settle(ctx, r.Server)
	r.rate = float64(pushes.tally.stored()) / time.Since(start).Seconds()
	fmt.Printf("Sustained: %.0f pushes a second\n", r.rate)
	return err
}

func (r *rig) run(ctx context.Context, t trial, limitMiB int64) error {
	progress("%s", t.name)
	fmt.Printf("\n%s\n", t.title)
	if err := t.run(ctx, r); err != nil {
		return err
	}
	took, err := r.recovery(ctx)
	if err != nil {
		return err
	}
	usage, err := r.Usage(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  full speed again within %.0f s; peak memory so far %d MiB of %d\n",
		took.Seconds(), usage.PeakRSSBytes>>20, limitMiB)
	if usage.PeakRSSBytes > limitMiB<<20 {
		return errors.New("the server passed --memory-limit")
	}
	return nil
}

func measure() error {
	corpusDir := flag.String("corpus", "../shared/corpus", "directory of real profiles")
	binary := flag.String("flarestack", "build/bin/flarestack", "the flarestack executable")
	limitMiB := flag.Int64("memory-limit", 1024, "the server's limit, in MiB")
	span := flag.Duration("span", 20*time.Second, "length of each measurement")
	only := flag.String("only", "", "comma-separated trials: flood, slow, queries, neighbour (default all)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	corpus, err := workload.OpenCorpus(*corpusDir)
	if err != nil {
		return fmt.Errorf("%w; set --corpus", err)
	}
	r := &rig{Server: &server.Server{Product: server.Flarestack{}}, span: *span}
	if r.Binary, err = filepath.Abs(*binary); err != nil {
		return err
	}
	// Beside the executable, because the system's folder for temporary files may be in memory.
	if r.Dir, err = os.MkdirTemp(filepath.Dir(r.Binary), "overload-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.Dir)
	if r.profiles, err = newProfiles(corpus); err != nil {
		return err
	}
	defer r.Stop()
	err = apart(func() error {
		return r.Start(ctx, "--multitenancy", fmt.Sprintf("--memory-limit=%dMiB", *limitMiB))
	})
	if err != nil {
		return err
	}
	if err := r.loadHistory(ctx, corpus); err != nil {
		return err
	}
	if err := r.measureRate(ctx); err != nil {
		return err
	}
	for _, t := range trials {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), t.name) {
			continue
		}
		if err := r.run(ctx, t, *limitMiB); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	return ctx.Err()
}

func main() {
	job := measure
	if slices.Equal(os.Args[1:], []string{ordinaryCommand}) {
		job = beOrdinary
	}
	if err := job(); err != nil {
		fmt.Fprintln(os.Stderr, "overload:", err)
		os.Exit(1)
	}
}
