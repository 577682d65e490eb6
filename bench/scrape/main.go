// Measures what a scraper costs: it serves many targets, takes the scraper's output, and reads the
// scraper's CPU time and peak memory from /proc. docs/scraper.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	warmIntervals  = 2 // The first holds the baselines, and the first recordings end in the second.
	ticksPerSecond = 100
)

var (
	corpus    = flag.String("corpus", "../shared/corpus", "the folder of real profiles")
	scraper   = flag.String("scraper", "build/bin/flarestack-scraper", "the executable to measure")
	parca     = flag.String("parca", "", "Parca's executable, to measure beside it")
	targets   = flag.Int("targets", 1000, "addresses, each with Go's five endpoints")
	interval  = flag.Duration("interval", 15*time.Second, "scrape_interval")
	intervals = flag.Int("intervals", 2, "how many of them are measured")
	changing  = flag.Float64("changing", 0.1, "the share of cumulative entries that grows each time")
)

type result struct {
	cpuSeconds, peakMiB, scrapes, sentMiB float64
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

// sink accepts any unary gRPC call, and counts its bytes.
func sink(received *atomic.Int64) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Protocols: protocols, Handler: http.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			received.Add(size)
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = w.Write(make([]byte, 5))
			_ = http.NewResponseController(w).Flush()
		})}
}

// procNumbers gives the numbers that follow the marker in a file of /proc/PID.
func procNumbers(pid int, file, marker string) []float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, found := strings.Cut(string(text), marker)
	if !found {
		log.Fatalf("process %d has ended", pid)
	}
	var numbers []float64
	for _, word := range strings.Fields(rest) {
		number, _ := strconv.ParseFloat(word, 64)
		numbers = append(numbers, number)
	}
	return numbers
}

func cpuSeconds(pid int) float64 {
	stat := procNumbers(pid, "stat", ") ")
	return (stat[11] + stat[12]) / ticksPerSecond
}

func writeConfig(dir string, addresses []string) (string, error) {
	path := filepath.Join(dir, "parca.yaml")
	text := fmt.Sprintf(`object_storage: {bucket: {type: FILESYSTEM, config: {directory: %q}}}
scrape_configs:
  - job_name: fleet
    scrape_interval: %s
    static_configs: [{targets: [%s]}]
`, dir, interval, strings.Join(addresses, ", "))
	return path, os.WriteFile(path, []byte(text), 0o600)
}

func measure(executable string, profiles endpoints) (result, error) {
	dir, err := os.MkdirTemp("", "scrape-bench")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	fleet := serveFleet(profiles, *targets)
	defer fleet.close()
	var received atomic.Int64
	receiver, store := sink(&received), listen()
	go func() { _ = receiver.Serve(store) }()
	defer receiver.Close()
	config, err := writeConfig(dir, fleet.addresses)
	if err != nil {
		return result{}, err
	}

	command := exec.Command(executable, "--mode=scraper-only", "--config-path="+config, "--insecure",
		"--store-address="+store.Addr().String(), "--http-address=127.0.0.1:0", "--log-level=error")
	command.Stderr = os.Stderr
	if err := command.Start(); err != nil {
		return result{}, err
	}
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	pid := command.Process.Pid
	for deadline := time.Now().Add(2 * time.Minute); fleet.served.Load() == 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			return result{}, errors.New(executable + " scrapes nothing")
		}
	}
	time.Sleep(warmIntervals * *interval)
	cpuBefore, servedBefore, receivedBefore := cpuSeconds(pid), fleet.served.Load(), received.Load()
	time.Sleep(time.Duration(*intervals) * *interval)
	if received.Load() == receivedBefore {
		return result{}, errors.New(executable + " sends nothing")
	}
	return result{
		cpuSeconds: cpuSeconds(pid) - cpuBefore,
		peakMiB:    procNumbers(pid, "status", "VmHWM:")[0] / 1024,
		scrapes:    float64(fleet.served.Load() - servedBefore),
		sentMiB:    float64(received.Load()-receivedBefore) / (1 << 20),
	}, nil
}

func run(executable string, profiles endpoints) result {
	r, err := measure(executable, profiles)
	if err != nil {
		log.Fatal(err)
	}
	due := float64(*targets * len(profiles) * *intervals)
	seconds := interval.Seconds() * float64(*intervals)
	fmt.Printf("%s: %.0f%% of the scrapes due, %.3f cores, %.2f ms of CPU a scrape, "+
		"peak %.0f MiB, sent %.2f MiB/s\n", filepath.Base(executable), 100*r.scrapes/due,
		r.cpuSeconds/seconds, 1000*r.cpuSeconds/r.scrapes, r.peakMiB, r.sentMiB/seconds)
	return r
}

func main() {
	flag.Parse()
	profiles, err := loadEndpoints(*corpus, warmIntervals+*intervals+3, *changing)
	if err != nil {
		log.Fatal(err)
	}
	ours := run(*scraper, profiles)
	if *parca != "" {
		theirs := run(*parca, profiles)
		fmt.Printf("of Parca's: %.2f of the CPU for a scrape, %.2f of the memory\n",
			ours.cpuSeconds/ours.scrapes/(theirs.cpuSeconds/theirs.scrapes), ours.peakMiB/theirs.peakMiB)
	}
}
