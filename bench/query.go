package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/workload"
)

// selection is a set of profiles. An empty label matches any value.
type selection struct {
	profileType           string
	service, version, pod string
	from, to              time.Time
}

func (s selection) selector() string {
	text := `{service_name=~"service-.*"`
	if s.service != "" {
		text = fmt.Sprintf(`{service_name=%q`, s.service)
	}
	if s.version != "" {
		text += fmt.Sprintf(`,version=%q`, s.version)
	}
	if s.pod != "" {
		text += fmt.Sprintf(`,pod=%q`, s.pod)
	}
	return text + "}"
}

func (s selection) holds(row workload.Row) bool {
	matches := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return row.Type == s.profileType && row.TimeNs >= s.from.UnixNano() && row.TimeNs < s.to.UnixNano() &&
		matches(s.service, row.Service) && matches(s.version, row.Version) && matches(s.pod, row.Pod)
}

// total is the right answer, worked out from what was sent.
func (s selection) total(rows []workload.Row) int64 {
	var total int64
	for _, row := range rows {
		if s.holds(row) {
			total += row.Total
		}
	}
	return total
}

func allRows(source workload.Source) []workload.Row {
	var rows []workload.Row
	for i := range source.Len() {
		rows = append(rows, source.Rows(i)...)
	}
	return rows
}

// query is a request and the test of its reply.
type query struct {
	name  string
	ask   func(ctx context.Context, s *server.Server) ([]byte, error)
	check func(s *server.Server, reply []byte) error
	// Not in the peers' APIs.
	flarestackOnly bool
	// Of a part of a service, and without a target.
	narrow bool
}

func flameGraph(name string, selected selection, total int64) query {
	return query{
		name: name,
		ask: func(ctx context.Context, s *server.Server) ([]byte, error) {
			return s.FlameGraph(ctx, s, selected.profileType, selected.selector(), selected.from, selected.to)
		},
		check: func(s *server.Server, reply []byte) error {
			got, err := s.Total(reply)
			if err == nil && got != total {
				return fmt.Errorf("wrong total for %s%s: %d, but %d was sent", selected.profileType, selected.selector(), got, total)
			}
			return err
		},
	}
}

// time returns how many seconds the whole reply took, provided that it is right.
func (q query) time(ctx context.Context, s *server.Server) (float64, error) {
	start := time.Now()
	reply, err := q.ask(ctx, s)
	seconds := time.Since(start).Seconds()
	if err == nil {
		err = q.check(s, reply)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", q.name, err)
	}
	return seconds, nil
}

// checkTotals compares each service's flame graphs over all time with what was sent.
func checkTotals(ctx context.Context, s *server.Server, source workload.Source, end time.Time) error {
	rows := allRows(source)
	totals := map[selection]int64{}
	from := time.Unix(0, rows[0].TimeNs).Add(-time.Minute)
	for _, row := range rows {
		totals[selection{profileType: row.Type, service: row.Service, from: from, to: end.Add(time.Second)}] += row.Total
	}
	for selected, total := range totals {
		if _, err := flameGraph("all time", selected, total).time(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func rangeName(length time.Duration) string {
	switch {
	case length >= day:
		return fmt.Sprintf("%d d", length/day)
	case length >= time.Hour:
		return fmt.Sprintf("%d h", length/time.Hour)
	default:
		return fmt.Sprintf("%d min", length/time.Minute)
	}
}

// timedQueries selects the first service over each range: whole, and the version and pod that sent
// the middle one of its profiles.
func timedQueries(sc scenario, source workload.Source, end time.Time) []query {
	rows := allRows(source)
	var queries []query
	for _, length := range sc.ranges {
		whole := selection{profileType: workload.TypeCPU, service: workload.ServiceName(0), from: end.Add(-length), to: end}
		var held []workload.Row
		for _, row := range rows {
			if whole.holds(row) {
				held = append(held, row)
			}
		}
		if len(held) == 0 {
			continue
		}
		version, pod := whole, whole
		version.version, pod.pod = held[len(held)/2].Version, held[len(held)/2].Pod
		name := rangeName(length)
		ofVersion := flameGraph(name+", one version", version, version.total(held))
		ofPod := flameGraph(name+", one pod", pod, pod.total(held))
		ofVersion.narrow, ofPod.narrow = length < 30*day, true
		queries = append(queries, flameGraph(name+", whole", whole, whole.total(held)), ofVersion, ofPod)
		if length == slices.Max(sc.ranges) && !sc.fewQueries {
			queries = append(queries, ownQueries(whole, rows)...)
		}
	}
	return slices.DeleteFunc(queries, func(q query) bool { return q.narrow && sc.fewQueries })
}

// timeColdThenWarm restarts the server with nothing of its bucket cached, and runs the query twice.
func (s *side) timeColdThenWarm(ctx context.Context, q query, end time.Time) error {
	if err := s.EvictBucket(); err != nil {
		return err
	}
	if err := s.Start(ctx); err != nil {
		return err
	}
	defer s.Stop()
	// A query that matches nothing opens the server's connections to itself, and reads no object.
	nothing := selection{profileType: workload.TypeCPU, service: "absent", from: end.Add(-time.Hour), to: end}
	if _, err := flameGraph("absent service", nothing, 0).time(ctx, s.Server); err != nil {
		return err
	}
	if s.Queries[q.name] == nil {
		s.Queries[q.name] = &timings{}
	}
	cold, coldUsage, err := s.timeWithUsage(ctx, q)
	if err != nil {
		return err
	}
	warm, warmUsage, err := s.timeWithUsage(ctx, q)
	if err != nil {
		return err
	}
	t := s.Queries[q.name]
	t.Cold, t.ColdUsage = append(t.Cold, cold), append(t.ColdUsage, coldUsage)
	t.Warm, t.WarmReads = append(t.Warm, warm), append(t.WarmReads, float64(warmUsage.BucketRequests))
	return nil
}

func (s *side) timeWithUsage(ctx context.Context, q query) (float64, server.Usage, error) {
	read := func() (server.Usage, error) {
		usage, err := s.KernelUsage()
		if s.Remote != nil {
			usage.BucketRequests = s.Remote.Reads()
		}
		return usage, err
	}
	before, beforeErr := read()
	seconds, err := q.time(ctx, s.Server)
	after, afterErr := read()
	return seconds, server.Usage{}.Plus(before, after), errors.Join(err, beforeErr, afterErr)
}

// timeQueries has the sides take turns, so that a change in the machine's load falls on both.
func timeQueries(ctx context.Context, sc scenario, sides []*side, queries []query, end time.Time, repeats int) error {
	for _, s := range sides {
		if !s.Checked {
			return fmt.Errorf("%s has not been loaded; run `bench load` first", s.Name())
		}
		s.Queries = map[string]*timings{}
	}
	for repeat := range repeats {
		for _, q := range queries {
			progress("%s: timing %s (%d of %d)", sc.name, q.name, repeat+1, repeats)
			for _, s := range sides {
				if q.flarestackOnly && s.Name() != flarestackName {
					continue
				}
				if err := s.timeColdThenWarm(ctx, q, end); err != nil {
					return fmt.Errorf("%s: %w", s.Name(), err)
				}
			}
		}
	}
	for _, s := range sides {
		if err := s.save(); err != nil {
			return err
		}
	}
	return nil
}
