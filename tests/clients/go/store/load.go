package main

import (
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"time"
)

// load sends requests for ever. Their rate swells and ebbs by half, and their mix drifts.
func load(arguments []string) error {
	flags := flag.NewFlagSet("load", flag.ExitOnError)
	rate := flags.Float64("rate", 50, "mean requests a second, over all URLs")
	seed := flags.Uint64("seed", 1, "seed of the traffic")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	phase := random.Float64() * 2 * math.Pi
	open := make(chan struct{}, 16)
	start := time.Now()
	for due := 0.0; ; {
		due += random.ExpFloat64() / (*rate * (1 + 0.5*math.Sin(due+phase)))
		time.Sleep(time.Until(start.Add(time.Duration(due * float64(time.Second)))))
		path := "/report"
		if draw := random.Float64(); draw < 0.45+0.1*math.Sin(due/3+phase) {
			path = "/search"
		} else if draw < 0.8 {
			path = "/checkout"
		}
		url := flags.Arg(random.IntN(flags.NArg())) + path
		open <- struct{}{}
		go func() {
			defer func() { <-open }()
			if reply, err := http.Get(url); err == nil {
				_, _ = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
			}
		}()
	}
}
