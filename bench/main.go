// Command bench measures Flarestack, alone or beside Pyroscope and Parca. docs/performance.md has the method.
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

type options struct {
	dir, corpus           string
	flarestack, pyroscope string
	parca, minio          string
	liveSpan              time.Duration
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
	flag.StringVar(&o.parca, "parca", "", "the parca executable; empty leaves Parca out")
	flag.StringVar(&o.minio, "minio", "minio", "the minio executable, for the scenarios on S3")
	flag.DurationVar(&o.liveSpan, "live-span", 0, "length of the scenarios that are sent in real time")
	flag.StringVar(&o.size, "size", "full", "full or quick")
	flag.StringVar(&o.only, "only", "", "comma-separated scenarios to run (default all; quick leaves out s3-*, busy, parca and roles-*)")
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
	if o.liveSpan > 0 {
		chosen.LiveSpan = o.liveSpan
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
		return slices.DeleteFunc(all, func(sc scenario) bool {
			if _, err := os.Stat(filepath.Join(o.dir, sc.name)); err == nil {
				return false
			}
			return sc.extra && p.Size.Brief
		}), nil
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

func (o *options) load(ctx context.Context, l loader, sides []*side, end time.Time) (err error) {
	if !slices.ContainsFunc(sides, func(s *side) bool { return !s.Checked }) {
		return nil
	}
	if !l.scenario.unspooled {
		l.source, err = workload.Spool(ctx, l.source, filepath.Join(o.dir, l.scenario.name, "requests"), func(done int) {
			if done%4096 == 0 {
				progress("%s: generated %d requests", l.scenario.name, done)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, l.side = range sides {
		err := l.run(ctx, end)
		if err == nil && l.Name() == flarestackName && l.ZlibSeconds == 0 && !l.scenario.unspooled {
			err = l.timeZlib()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.Name(), err)
		}
	}
	return nil
}

func (o *options) runScenario(ctx context.Context, command string, p plan, corpus *workload.Corpus, sc scenario) error {
	// Its queries are timed as it loads.
	if sc.sequel != nil && command == "query" {
		return nil
	}
	sides, err := o.sides(sc, command == "reload")
	if err != nil || len(sides) == 0 {
		return err
	}
	source, err := sc.source(corpus, p.Seed, p.End)
	if err != nil {
		return err
	}
	for _, s := range sides {
		defer s.close()
		if err := o.prepare(ctx, sc, s); err != nil {
			return fmt.Errorf("%s: %w", s.Name(), err)
		}
	}
	queries := timedQueries(sc, source, p.End)
	if p.Size.Brief {
		queries = slices.DeleteFunc(queries, func(q query) bool { return q.narrow })
	}
	if sc.sequel != nil {
		sequel, err := sc.sequel(corpus, p.Seed, p.End)
		if err != nil {
			return err
		}
		return o.load(ctx, loader{scenario: sc, source: sequel, amid: &queries[0]}, sides, time.Unix(0, sequel.Rows(sequel.Len() - 1)[0].TimeNs))
	}
	if command != "query" {
		if err := o.load(ctx, loader{scenario: sc, source: source}, sides, p.End); err != nil || command == "load" {
			return err
		}
	}
	return timeQueries(ctx, sc, sides, queries, p.End, cmp.Or(o.repeats, p.Size.Repeats))
}

func (o *options) measure(command string, p plan) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.flarestack == "" && o.pyroscope == "" && o.parca == "" {
		return errors.New("nothing to measure; give --flarestack, --pyroscope or --parca")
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
