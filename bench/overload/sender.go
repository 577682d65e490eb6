package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"flarestack/bench/workload"
)

const (
	// Longer than the server's own timeouts.
	patience = 150 * time.Second
	// Senders beyond this would run the benchmark itself out of ports and descriptors.
	maxOpen = 8000
	// Every push ends with an ID, whose last digits make it a profile of its own.
	idDigits = 12
)

// profiles are pushes that are made once, since making them costs as much as storing them.
type profiles struct {
	requests []workload.Request
	next     atomic.Int64
}

func newProfiles(corpus *workload.Corpus) (*profiles, error) {
	fleet := workload.Fleet{Pods: []int{5, 5, 5, 5}, Span: 5 * time.Minute,
		CPUInterval: 15 * time.Second, ReleaseInterval: time.Hour}
	source := fleet.Source(corpus, 1, time.Now())
	p := &profiles{requests: make([]workload.Request, source.Len())}
	for i := range p.requests {
		var err error
		if p.requests[i], err = source.Request(i); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// sender is one tenant's clients. None of them retries.
type sender struct {
	url, tenant string
	profiles    *profiles
	client      *http.Client
	tally       tally
}

func (r *rig) newSender(tenant string) *sender { return newSender(r.URL(), tenant, r.profiles) }

func newSender(url, tenant string, p *profiles) *sender {
	transport := &http.Transport{MaxIdleConnsPerHost: maxOpen, DisableCompression: true}
	return &sender{url: url, tenant: tenant, profiles: p,
		client: &http.Client{Transport: transport, Timeout: patience},
		tally:  tally{outcomes: outcomes{Counts: map[string]int{}}}}
}

// post sends r's body followed by tail.
func (s *sender) post(r workload.Request, tail []byte) {
	request, err := http.NewRequest(http.MethodPost, s.url+r.Path,
		io.MultiReader(bytes.NewReader(r.Body), bytes.NewReader(tail)))
	if err != nil {
		panic(err)
	}
	request.ContentLength = int64(len(r.Body) + len(tail))
	request.Header.Set("Content-Type", r.ContentType)
	request.Header.Set("X-Scope-OrgID", s.tenant)
	start := time.Now()
	response, err := s.client.Do(request)
	if err != nil {
		s.tally.add(noReply, 0)
		return
	}
	defer response.Body.Close()
	beginning, _ := io.ReadAll(io.LimitReader(response.Body, 400))
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		s.tally.add(noReply, 0)
		return
	}
	switch status := response.StatusCode; status {
	case http.StatusOK:
		s.tally.add(stored, time.Since(start))
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		s.tally.add(fmt.Sprint("refused with ", status), 0)
	default:
		s.tally.addFailure(status, beginning)
	}
}

func (s *sender) push() {
	n := s.profiles.next.Add(1)
	request := s.profiles.requests[int(n)%len(s.profiles.requests)]
	request.Body = request.Body[:len(request.Body)-idDigits]
	s.post(request, fmt.Appendf(nil, "%0*x", idDigits, n))
}

// repeat has count clients each do one thing after another until ctx ends.
func (s *sender) repeat(ctx context.Context, count int, action func()) {
	defer s.client.CloseIdleConnections()
	var clients sync.WaitGroup
	for range count {
		clients.Add(1)
		go func() {
			defer clients.Done()
			for ctx.Err() == nil {
				action()
			}
		}()
	}
	clients.Wait()
}

// saturate pushes as fast as the server answers.
func (s *sender) saturate(ctx context.Context, count int) { s.repeat(ctx, count, s.push) }

// offer pushes at a rate, whether or not the server keeps up, and waits for the last answer.
func (s *sender) offer(ctx context.Context, perSecond float64) {
	defer s.client.CloseIdleConnections()
	var clients sync.WaitGroup
	open, start := make(chan struct{}, maxOpen), time.Now()
	for n := 0.0; pause(ctx, time.Until(start.Add(time.Duration(n/perSecond*float64(time.Second))))); n++ {
		select {
		case open <- struct{}{}:
			clients.Add(1)
			go func() {
				defer clients.Done()
				s.push()
				<-open
			}()
		default:
			s.tally.add(skipped, 0)
		}
	}
	clients.Wait()
}

// pause is false if ctx has ended.
func pause(ctx context.Context, length time.Duration) bool {
	if length > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(length):
		}
	}
	return ctx.Err() == nil
}

// background runs work, and closes the channel when that has ended.
func background(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}
