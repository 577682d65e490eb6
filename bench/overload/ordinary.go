package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"os"
	"os/exec"
	"time"

	"flarestack/bench/workload"
)

const (
	// Pushes a second of the tenant that does nothing unusual.
	ordinaryRate = 25
	// The argument that makes this program that tenant.
	ordinaryCommand = "ordinary-tenant"
)

// errand is what the ordinary tenant is told. It has a process of its own, because in the flood's
// its requests would queue behind thousands of goroutines before they even left.
type errand struct {
	URL      string
	Span     time.Duration
	Requests []workload.Request
}

// beside runs a disturbance for one span while an ordinary tenant pushes, and returns how that fared.
func (r *rig) beside(ctx context.Context, disturb func(ctx context.Context)) (*outcomes, error) {
	var in, out bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(errand{r.URL(), r.span, r.profiles.requests[:20]}); err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, "/proc/self/exe", ordinaryCommand)
	command.Stdin, command.Stdout, command.Stderr = &in, &out, os.Stderr
	disturbing, cancel := context.WithTimeout(ctx, r.span)
	defer cancel()
	done := background(func() { disturb(disturbing) })
	err := command.Run()
	<-done
	if err != nil {
		return nil, err
	}
	result := &outcomes{}
	return result, gob.NewDecoder(&out).Decode(result)
}

func beOrdinary() error {
	var e errand
	if err := gob.NewDecoder(os.Stdin).Decode(&e); err != nil {
		return err
	}
	own := &profiles{requests: e.Requests}
	own.next.Store(int64(os.Getpid()) << 20)
	pushes := newSender(e.URL, "ordinary", own)
	ctx, cancel := context.WithTimeout(context.Background(), e.Span)
	defer cancel()
	pushes.offer(ctx, ordinaryRate)
	return gob.NewEncoder(os.Stdout).Encode(pushes.tally.outcomes)
}
