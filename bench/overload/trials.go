package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"flarestack/bench/wire"
	"flarestack/bench/workload"
)

const (
	floodFactor     = 10
	slowConnections = 2000
	hugeQueries     = 200
	historyTenant   = "history"
	historySpan     = 30 * 24 * time.Hour
)

type trial struct {
	name, title string
	run         func(ctx context.Context, r *rig) error
}

var trials = []trial{
	{"flood", "Ten times the sustained rate", flood},
	{"slow", "2,000 slow connections", slow},
	{"queries", "200 clients that ask for 30 days, whole", queries},
	{"neighbour", "One tenant floods", neighbour},
}

func flood(ctx context.Context, r *rig) error {
	ctx, cancel := context.WithTimeout(ctx, r.span)
	defer cancel()
	pushes, start := r.newSender("steady"), time.Now()
	pushes.offer(ctx, floodFactor*r.rate)
	fmt.Printf("  pushes: %v\n  stored %.0f a second meanwhile\n",
		&pushes.tally, float64(pushes.tally.stored())/time.Since(start).Seconds())
	return pushes.tally.err()
}

func neighbour(ctx context.Context, r *rig) error {
	if err := r.Settle(ctx, r.Server); err != nil {
		return err
	}
	alone, err := r.beside(ctx, func(context.Context) {})
	if err != nil {
		return err
	}
	noisy := r.newSender("noisy")
	disturbed, err := r.beside(ctx, func(ctx context.Context) { noisy.offer(ctx, floodFactor*r.rate) })
	if err != nil {
		return err
	}
	fmt.Printf("  the other, alone: %v\n  the other, meanwhile: %v\n  the flood: %v\n  p99 grows %.2f times\n",
		alone, disturbed, &noisy.tally, float64(disturbed.percentile(0.99))/float64(alone.percentile(0.99)))
	return errors.Join(alone.err(), disturbed.err(), noisy.tally.err())
}

// slowStarts are what slow clients send at once. A byte a second follows.
func slowStarts() []string {
	head := "POST /push.v1.PusherService/Push HTTP/1.1\r\nHost: localhost\r\nX-Scope-OrgID: slow\r\n" +
		"Content-Type: application/proto\r\n"
	announced := head + "Content-Length: 1000000\r\n\r\n"
	return []string{"", head + "X-Padding: ", announced, announced + strings.Repeat("x", 20000)}
}

// dawdle holds one connection open, and opens another whenever the server ends it.
func dawdle(ctx context.Context, address, start string, opened *atomic.Int64) {
	for ctx.Err() == nil {
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
		if err != nil {
			pause(ctx, time.Second)
			continue
		}
		opened.Add(1)
		_, err = connection.Write([]byte(start))
		for pause(ctx, time.Second) && err == nil {
			_, err = connection.Write([]byte("x"))
		}
		_ = connection.Close()
	}
}

func slow(ctx context.Context, r *rig) error {
	var opened atomic.Int64
	ordinary, err := r.beside(ctx, func(ctx context.Context) {
		var clients sync.WaitGroup
		for i, starts := 0, slowStarts(); i < slowConnections; i++ {
			clients.Add(1)
			go func() {
				defer clients.Done()
				dawdle(ctx, strings.TrimPrefix(r.URL(), "http://"), starts[i%len(starts)], &opened)
			}()
		}
		clients.Wait()
	})
	if err != nil {
		return err
	}
	fmt.Printf("  %d were opened in all\n  ordinary pushes meanwhile: %v\n", opened.Load(), ordinary)
	return ordinary.err()
}

func (r *rig) loadHistory(ctx context.Context, corpus *workload.Corpus) error {
	fleet := workload.Fleet{Pods: []int{10}, Span: historySpan, CPUInterval: 4 * time.Hour, ReleaseInterval: 72 * time.Hour}
	source, history := fleet.Source(corpus, 1, time.Now()), r.newSender(historyTenant)
	progress("storing %d profiles of history", source.Len())
	var next atomic.Int64
	loading, finish := context.WithCancel(ctx)
	defer finish()
	history.repeat(loading, inFlight, func() {
		if i := int(next.Add(1)) - 1; i >= source.Len() {
			finish()
		} else if request, err := source.Request(i); err == nil {
			history.post(request, nil)
		}
	})
	if history.tally.stored() != source.Len() {
		return fmt.Errorf("storing the history: %v", &history.tally)
	}
	return r.Settle(ctx, r.Server)
}

func queries(ctx context.Context, r *rig) error {
	const everyNode = 1 << 20
	now := time.Now()
	month := wire.Message{}.Text(1, workload.TypeCPU).Text(2, "{}").
		Int(3, now.Add(-historySpan).UnixMilli()).Int(4, now.UnixMilli()).Int(5, everyNode)
	methods := []string{"SelectMergeStacktraces", "SelectMergeProfile"}
	askers := r.newSender(historyTenant)
	var asked atomic.Int64
	ordinary, err := r.beside(ctx, func(ctx context.Context) {
		askers.repeat(ctx, hugeQueries, func() {
			path := "/querier.v1.QuerierService/" + methods[asked.Add(1)%2]
			askers.post(workload.Request{Path: path, ContentType: "application/proto", Body: month}, nil)
			pause(ctx, 100*time.Millisecond)
		})
	})
	if err != nil {
		return err
	}
	fmt.Printf("  queries: %v\n  ordinary pushes meanwhile: %v\n",
		strings.Replace(askers.tally.String(), stored, "answered", 1), ordinary)
	// A query that could not fit even alone is refused for good, which is right.
	if askers.tally.err() != nil {
		fmt.Printf("  the first refusal for good: %v\n", askers.tally.err())
	}
	return ordinary.err()
}
