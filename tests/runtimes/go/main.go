// Spends CPU time under pprof labels. Each function runs under its own labels alone.
//
//	labels SECONDS
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

var (
	sink  uint64
	steps []func()
)

// A sample falls just after the slow instruction, so the last one counts for the caller.
func inlined(x uint64) uint64 {
	x = x*6364136223846793005 + 1
	x = (x ^ x>>29) * 6364136223846793005
	return (x ^ x>>31) * 6364136223846793005
}

//go:noinline
func burn(rounds int) {
	x := uint64(rounds)
	for i := 0; i < rounds*25000; i++ {
		x = inlined(x)
	}
	sink = x
}

//go:noinline
func checkout() { burn(3) }

//go:noinline
func search() { burn(1) }

//go:noinline
func plain() { burn(1) }

//go:noinline
func crowded() { burn(1) }

//go:noinline
func odd() { burn(1) }

func under(work func(), labels ...string) func() {
	ctx := pprof.WithLabels(context.Background(), pprof.Labels(labels...))
	return func() {
		pprof.SetGoroutineLabels(ctx)
		work()
		pprof.SetGoroutineLabels(context.Background())
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	seconds, err := strconv.ParseFloat(os.Args[1], 64)
	if err != nil {
		panic(err)
	}
	// With the span, 27 labels leave Go's old map in the middle of growing.
	many := []string{"span_id", "00000000000000ff"}
	for i := 10; i < 36; i++ {
		many = append(many, "key"+strconv.Itoa(i), "value"+strconv.Itoa(i))
	}
	steps = append(steps,
		under(checkout, "route", "/checkout", "trace_id", "4bf92f3577b34da6a3ce929d0e0e4736",
			"span_id", "00f067aa0ba902b7"),
		under(search, "route", "/search", "customer", "Zoë"),
		plain,
		under(crowded, many...),
		under(odd, "span_id", "not hex", "long", "x"+strings.Repeat("é", 500),
			strings.Repeat("k", 100), "dropped", "", "nameless", "bytes", "a\xff"),
	)
	var done sync.WaitGroup
	for i := 0; i < 3; i++ {
		done.Add(1)
		go func() {
			defer done.Done()
			for cpuSeconds() < seconds {
				for _, step := range steps {
					step()
				}
			}
		}()
	}
	done.Wait()
}
