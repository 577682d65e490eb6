package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/workload"
)

const (
	checkpointInterval = 10 * time.Second
	maxAttempts        = 20
	retryDelay         = 250 * time.Millisecond
)

// outcome is the fate of one request.
type outcome struct {
	index   int
	bytes   int
	retries int
	latency time.Duration
	err     error
}

// retryable includes a kept connection that the server closed just as it was used again. Should
// that ever store a request twice, the check of the totals says so.
func retryable(err error) bool {
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) {
		return true
	}
	var status *server.StatusError
	return errors.As(err, &status) &&
		(status.Status == http.StatusTooManyRequests || status.Status == http.StatusServiceUnavailable)
}

// send is not cancelled by an interruption: what is in flight must be known to have arrived.
func send(ctx context.Context, s *server.Server, source workload.Source, index int) outcome {
	request, err := source.Request(index)
	if err != nil {
		return outcome{err: err}
	}
	sent := outcome{index: index, bytes: len(request.Body)}
	start := time.Now()
	for ; ; sent.retries++ {
		sent.err = s.Push(context.WithoutCancel(ctx), s, request)
		if !retryable(sent.err) || sent.retries == maxAttempts-1 {
			break
		}
		time.Sleep(retryDelay)
	}
	if sent.latency = time.Since(start); sent.err != nil {
		sent.err = fmt.Errorf("request %d: %w", index, sent.err)
	}
	return sent
}

// loader takes one side through one scenario's load.
type loader struct {
	*side
	scenario scenario
	source   workload.Source
	// If set, a part of the load goes amid this query.
	amid *query
	// The last reading of the server's accounts.
	reading server.Usage
	// Acknowledged requests that follow one that is not.
	ahead map[int]outcome
}

// checkpoint charges what the server has spent since the last one, and saves the progress.
func (l *loader) checkpoint(ctx context.Context) error {
	reading, err := l.Server.Usage(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	l.result.Usage, l.reading = l.result.Usage.Plus(l.reading, reading), reading
	return l.save()
}

func (l *loader) record(sent outcome) {
	l.ahead[sent.index] = sent
	for next, found := l.ahead[l.Acknowledged]; found; next, found = l.ahead[l.Acknowledged] {
		delete(l.ahead, next.index)
		l.Acknowledged++
		l.Profiles += len(l.source.Rows(next.index))
		l.InputBytes += int64(next.bytes)
		l.Retries += next.retries
		l.AckMilliseconds[int(next.latency.Milliseconds())]++
	}
}

// sendUntil sends, in order, the requests before until that are not yet acknowledged. It stops if one
// fails or ctx ends.
func (l *loader) sendUntil(ctx context.Context, until int) error {
	outcomes := make(chan outcome)
	first, start, lastCheckpoint, earlier := l.Acknowledged, time.Now(), time.Now(), l.LoadSeconds
	var failure error
	for next, inFlight := first, 0; ; inFlight-- {
		for ; inFlight < l.scenario.inFlight && next < until && failure == nil && ctx.Err() == nil; next++ {
			inFlight++
			go func(index int) {
				if l.scenario.realTime {
					due := l.source.Rows(index)[0].TimeNs - l.source.Rows(first)[0].TimeNs
					time.Sleep(time.Until(start.Add(time.Duration(due))))
				}
				outcomes <- send(ctx, l.Server, l.source, index)
			}(next)
		}
		if inFlight == 0 {
			return errors.Join(failure, l.checkpoint(ctx), ctx.Err())
		}
		if sent := <-outcomes; sent.err == nil {
			l.record(sent)
		} else if failure == nil {
			failure = sent.err
		}
		l.LoadSeconds = earlier + time.Since(start).Seconds()
		if time.Since(lastCheckpoint) > checkpointInterval && failure == nil {
			failure, lastCheckpoint = l.checkpoint(ctx), time.Now()
			progress("%s: %s has %d of %d requests, for %.0f s of CPU",
				l.scenario.name, l.Name(), l.Acknowledged, l.Requests, l.result.Usage.CPUSeconds)
		}
	}
}

// timeZlib inflates runs of requests from all through the load, and scales by their bytes.
func (l *loader) timeZlib() error {
	const runs, runLength = 8, 128
	var zlib workload.Inflater
	var seconds, size float64
	step := max(runLength, l.Requests/runs)
	for first := 0; first < l.Requests; first += step {
		for i := first; i < min(first+runLength, l.Requests); i++ {
			request, err := l.source.Request(i)
			if err != nil {
				return err
			}
			spent, err := zlib.Seconds(request)
			if err != nil {
				return fmt.Errorf("request %d: %w", i, err)
			}
			seconds, size = seconds+spent, size+float64(len(request.Body))
		}
	}
	l.ZlibSeconds = seconds / size * float64(l.InputBytes)
	return l.save()
}

// run loads, settles and checks, leaving out whatever an earlier run finished.
func (l *loader) run(ctx context.Context, end time.Time) (err error) {
	if l.Checked {
		return nil
	}
	if l.AckMilliseconds == nil {
		l.AckMilliseconds = map[int]int{}
	}
	l.Requests, l.ahead = l.source.Len(), map[int]outcome{}
	if err := l.Start(ctx); err != nil {
		return err
	}
	defer l.Stop()
	if !l.Settled {
		// Starting up is not charged.
		if l.reading, err = l.Server.Usage(ctx); err != nil {
			return err
		}
		if l.amid != nil {
			err = l.sendAmidQueries(ctx, *l.amid)
		} else {
			err = l.sendUntil(ctx, l.Requests)
		}
		if err != nil {
			return err
		}
		progress("%s: %s is compacting", l.scenario.name, l.Name())
		err = l.Settle(ctx, l.Server)
		if roles, apart := l.Product.(server.Roles); apart && err == nil {
			l.Work, err = roles.Work(ctx, l.Server)
		}
		l.Settled = err == nil
		if err := errors.Join(err, l.checkpoint(ctx)); err != nil {
			return err
		}
	}
	if l.Stored, err = l.Finish(ctx, l.Server, end.Add(time.Minute)); err != nil {
		return err
	}
	progress("%s: checking %s's totals", l.scenario.name, l.Name())
	if err := checkTotals(ctx, l.Server, l.source, end); err != nil {
		return err
	}
	if l.result.IndexBytes, err = l.Product.IndexBytes(ctx, l.Server); err != nil {
		return err
	}
	l.Checked = true
	return l.save()
}
