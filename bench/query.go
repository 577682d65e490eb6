package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/wire"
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
	name    string
	request workload.Request
	check   func(reply []byte) error
	// Not in Pyroscope's API.
	flarestackOnly bool
}

// flameGraph asks what Grafana asks, with the default limit on nodes.
func flameGraph(name string, s selection, total int64) query {
	return query{
		name: name,
		request: workload.Request{
			Path:        "/querier.v1.QuerierService/SelectMergeStacktraces",
			ContentType: "application/proto",
			Body: wire.Message{}.Text(1, s.profileType).Text(2, s.selector()).
				Int(3, s.from.UnixMilli()).Int(4, s.to.UnixMilli()),
		},
		check: func(reply []byte) error {
			var decoder wire.Decoder
			got := decoder.Parse(decoder.Parse(reply).Bytes(1)).Int(3)
			if decoder.Err == nil && got != total {
				return fmt.Errorf("wrong total for %s%s: %d, but %d was sent", s.profileType, s.selector(), got, total)
			}
			return decoder.Err
		},
	}
}

// time returns how many seconds the whole reply took, provided that it is right.
func (q query) time(ctx context.Context, s *server.Server) (float64, error) {
	start := time.Now()
	reply, err := s.Post(ctx, q.request)
	seconds := time.Since(start).Seconds()
	if err == nil {
		err = q.check(reply)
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
		queries = append(queries,
			flameGraph(name+", whole", whole, whole.total(held)),
			flameGraph(name+", one version", version, version.total(held)),
			flameGraph(name+", one pod", pod, pod.total(held)))
		if length == slices.Max(sc.ranges) {
			queries = append(queries, ownQueries(whole, rows)...)
		}
	}
	return queries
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
	for _, list := range []*[]float64{&s.Queries[q.name].Cold, &s.Queries[q.name].Warm} {
		seconds, err := q.time(ctx, s.Server)
		if err != nil {
			return err
		}
		*list = append(*list, seconds)
	}
	return nil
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
