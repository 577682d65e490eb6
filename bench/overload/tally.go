package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	stored  = "stored"
	noReply = "no reply"
	skipped = "not sent"
)

// outcomes is how requests ended.
type outcomes struct {
	Counts map[string]int
	// Of those that were stored.
	Latencies []time.Duration
	// The first answer that was neither a success nor an invitation to retry.
	Unexpected string
}

func (o *outcomes) err() error {
	if o.Unexpected == "" {
		return nil
	}
	return errors.New(o.Unexpected)
}

func (o *outcomes) percentile(share float64) time.Duration {
	if len(o.Latencies) == 0 {
		return 0
	}
	slices.Sort(o.Latencies)
	return o.Latencies[int(share*float64(len(o.Latencies)-1))].Round(100 * time.Microsecond)
}

func (o *outcomes) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(o.Counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", o.Counts[outcome], outcome))
	}
	return fmt.Sprintf("%s; median %v, p99 %v", strings.Join(parts, ", "), o.percentile(0.5), o.percentile(0.99))
}

// tally collects outcomes from many goroutines.
type tally struct {
	sync.Mutex
	outcomes
}

func (t *tally) add(outcome string, latency time.Duration) {
	t.Lock()
	defer t.Unlock()
	t.Counts[outcome]++
	if outcome == stored {
		t.Latencies = append(t.Latencies, latency)
	}
}

func (t *tally) addFailure(status int, body []byte) {
	t.add(fmt.Sprint("failed with ", status), 0)
	t.Lock()
	defer t.Unlock()
	if t.Unexpected == "" {
		t.Unexpected = fmt.Sprintf("HTTP %d: %s", status, strings.TrimSpace(string(body)))
	}
}

func (t *tally) stored() int {
	t.Lock()
	defer t.Unlock()
	return t.Counts[stored]
}
