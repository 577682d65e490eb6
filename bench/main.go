// Command bench measures Flarestack, alone or beside Pyroscope. docs/performance.md has the method.
package main

import (
	"cmp"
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

const usage = `Usage: bench [FLAGS] [COMMAND]

  run             load, then query (the default)
  load            send what is not yet acknowledged, compact, and check the totals
  reload          discard the data of the given servers, then run
  query           time the queries again
  report          print what has been measured
  growth [FILE…]  fit the growth of distinct stacks in consecutive CPU profiles, or in generated ones

`

var (
	flarestackName = server.Flarestack{}.Name()
	pyroscopeName  = server.Pyroscope{}.Name()
)

type options struct {
	dir, corpus           string
	flarestack, pyroscope string
	size, only            string
	denseSlowdown         int
	monthInterval         time.Duration
	seed                  uint64
	repeats               int
}

func parseOptions() *options {
	o := &options{}
	flag.StringVar(&o.dir, "dir", "build/bench/full", "working directory; a run resumes from what it holds")
	flag.StringVar(&o.corpus, "corpus", "../shared/corpus", "directory of real profiles")
	flag.StringVar(&o.flarestack, "flarestack", "", "the flarestack executable; empty leaves Flarestack out")
	flag.StringVar(&o.pyroscope, "pyroscope", "", "the pyroscope executable; empty leaves Pyroscope out")
	flag.StringVar(&o.size, "size", "full", "full or quick")
	flag.StringVar(&o.only, "only", "", "comma-separated scenarios to run (default all)")
	flag.IntVar(&o.denseSlowdown, "dense-slowdown", 0, "multiply the intervals of the dense scenario by this")
	flag.DurationVar(&o.monthInterval, "month-interval", 0, "interval of the month scenario; tenfold uses a tenth")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the workload")
	flag.IntVar(&o.repeats, "repeats", 0, "how often each query is timed (default 3, and 1 for the quick size)")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	return o
}

func progress(format string, arguments ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, arguments...))
}

func (o *options) plan() (plan, error) {
	chosen, known := sizes[o.size]
	if !known {
		return plan{}, fmt.Errorf("no size %q; choose full or quick", o.size)
	}
	if o.denseSlowdown > 0 {
		chosen.DenseSlowdown = o.denseSlowdown
	}
	if o.monthInterval != 0 {
		if o.monthInterval < time.Second {
			return plan{}, errors.New("--month-interval must be at least 1s")
		}
		chosen.MonthInterval = o.monthInterval
	}
	return openPlan(o.dir, chosen, o.seed)
}

func (o *options) scenarios(p plan) ([]scenario, error) {
	all := p.Size.scenarios()
	if o.only == "" {
		return all, nil
	}
	var chosen []scenario
	for name := range strings.SplitSeq(o.only, ",") {
		i := slices.IndexFunc(all, func(sc scenario) bool { return sc.name == name })
		if i < 0 {
			return nil, fmt.Errorf("--only: no scenario %q", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// sides returns the servers that take part in the scenario, with what they have done so far.
func (o *options) sides(sc scenario, discard bool) ([]*side, error) {
	var sides []*side
	for _, s := range []*server.Server{
		{Product: server.Flarestack{}, Binary: o.flarestack},
		{Product: server.Pyroscope{Level: sc.peerLevel}, Binary: o.pyroscope},
	} {
		if s.Binary == "" || sc.alone && s.Name() != flarestackName {
			continue
		}
		var err error
		if s.Binary, err = filepath.Abs(s.Binary); err != nil {
			return nil, err
		}
		s.Dir = filepath.Join(o.dir, sc.name, s.Name())
		if discard {
			if err := os.RemoveAll(s.Dir); err != nil {
				return nil, err
			}
		}
		next := &side{Server: s}
		if err := readJSON(next.statePath(), &next.result); err != nil {
			return nil, err
		}
		sides = append(sides, next)
	}
	return sides, nil
}

func (o *options) load(ctx context.Context, sc scenario, sides []*side, source workload.Source, end time.Time) (err error) {
	if !sc.alone {
		source, err = workload.Spool(ctx, source, filepath.Join(o.dir, sc.name, "requests"), func(done int) {
			if done%4096 == 0 {
				progress("%s: generated %d requests", sc.name, done)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, s := range sides {
		if err := (&loader{side: s, scenario: sc, source: source}).run(ctx, end); err != nil {
			return fmt.Errorf("%s: %w", s.Name(), err)
		}
	}
	return nil
}

func (o *options) runScenario(ctx context.Context, command string, p plan, corpus *workload.Corpus, sc scenario) error {
	sides, err := o.sides(sc, command == "reload")
	if err != nil || len(sides) == 0 {
		return err
	}
	source, err := sc.source(corpus, p.Seed, p.End)
	if err != nil {
		return err
	}
	if command != "query" {
		if err := o.load(ctx, sc, sides, source, p.End); err != nil || command == "load" {
			return err
		}
	}
	return timeQueries(ctx, sc, sides, timedQueries(sc, source, p.End), p.End, cmp.Or(o.repeats, p.Size.Repeats))
}

func (o *options) measure(command string, p plan) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.flarestack == "" && o.pyroscope == "" {
		return errors.New("nothing to measure; give --flarestack, --pyroscope or both")
	}
	scenarios, err := o.scenarios(p)
	if err != nil {
		return err
	}
	corpus, err := workload.OpenCorpus(o.corpus)
	if err != nil {
		return fmt.Errorf("%w; set --corpus", err)
	}
	// One scenario's failure does not cost the others their figures.
	var failures error
	for _, sc := range scenarios {
		if err := o.runScenario(ctx, command, p, corpus, sc); ctx.Err() != nil {
			return errors.New("interrupted; `bench run` with the same flags resumes")
		} else if err != nil {
			progress("%s failed: %v", sc.name, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", sc.name, err))
		}
	}
	return errors.Join(printReport(o.dir, p), failures)
}

func (o *options) execute(arguments []string) error {
	command := "run"
	if len(arguments) > 0 {
		command = arguments[0]
	}
	if command == "growth" {
		return printGrowth(o, arguments[1:])
	}
	if len(arguments) > 1 || !slices.Contains([]string{"run", "load", "reload", "query", "report"}, command) {
		return fmt.Errorf("cannot do %q; see --help", strings.Join(arguments, " "))
	}
	p, err := o.plan()
	if err != nil {
		return err
	}
	if command == "report" {
		return printReport(o.dir, p)
	}
	return o.measure(command, p)
}

func main() {
	if err := parseOptions().execute(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
