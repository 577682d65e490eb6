package main

import (
	"context"
	"errors"
	"time"

	"flarestack/bench/server"
)

// Both servers get queries at one rate, so that the faster is not made to do more.
const queryInterval = 500 * time.Millisecond

// pace is how fast a part of a load went.
type pace struct {
	Profiles int
	Seconds  float64
}

// contention is what ingest and queries cost each other.
type contention struct {
	Alone, Queried pace
	// Seconds for each query, before the load and during it.
	Idle, Busy []float64
}

// keepAsking times the query at each interval, or when its last answer has come, until stop closes.
func keepAsking(ctx context.Context, s *server.Server, q query, stop <-chan struct{}) (times []float64, err error) {
	ticker := time.NewTicker(queryInterval)
	defer ticker.Stop()
	for {
		seconds, err := q.time(ctx, s)
		if err != nil {
			return nil, err
		}
		select {
		case <-stop:
			// The load ended first, so this one was partly idle.
			return times, nil
		default:
			times = append(times, seconds)
		}
		select {
		case <-stop:
			return times, nil
		case <-ticker.C:
		}
	}
}

func (l *loader) sendTimed(ctx context.Context, until int, into *pace) error {
	profiles, seconds := l.Profiles, l.LoadSeconds
	err := l.sendUntil(ctx, until)
	into.Profiles += l.Profiles - profiles
	into.Seconds += l.LoadSeconds - seconds
	return err
}

// sendAmidQueries sends the load in fifths. The first gets compaction going. The next and the last go
// alone and the two between them amid queries, so that a drift falls on both kinds.
func (l *loader) sendAmidQueries(ctx context.Context, q query) error {
	const idleRepeats = 5
	l.Contention = &contention{}
	for repeat := range 1 + idleRepeats {
		seconds, err := q.time(ctx, l.Server)
		if err != nil {
			return err
		}
		if repeat > 0 {
			l.Contention.Idle = append(l.Contention.Idle, seconds)
		}
	}
	fifth := l.Requests / 5
	if err := l.sendUntil(ctx, l.Requests-4*fifth); err != nil {
		return err
	}
	if err := l.sendTimed(ctx, l.Requests-3*fifth, &l.Contention.Alone); err != nil {
		return err
	}
	stop, asked := make(chan struct{}), make(chan error)
	var times []float64
	go func() {
		var err error
		times, err = keepAsking(ctx, l.Server, q, stop)
		asked <- err
	}()
	err := l.sendTimed(ctx, l.Requests-fifth, &l.Contention.Queried)
	close(stop)
	if err := errors.Join(err, <-asked); err != nil {
		return err
	}
	l.Contention.Busy = times
	return l.sendTimed(ctx, l.Requests, &l.Contention.Alone)
}
