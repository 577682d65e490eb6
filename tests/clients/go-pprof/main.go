// A Go service that serves net/http/pprof, works when it is told to, and keeps its own accounts.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const blockBytes = 1 << 20

var (
	kept       []byte
	sink       uint64
	recordings atomic.Int64

	recordedFrom, recordedTo atomic.Int64 // Unix nanoseconds.
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_THREAD, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// spin gives the CPU time that it used. With onlyRecorded it rests while no CPU profile is running.
//
//go:noinline
func spin(amount time.Duration, onlyRecorded bool) (spent time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for started := cpuTime(); spent < amount; spent = cpuTime() - started {
		for now := time.Now().UnixNano(); onlyRecorded && (now < recordedFrom.Load() || now > recordedTo.Load()); now = time.Now().UnixNano() {
			time.Sleep(50 * time.Millisecond)
		}
		for i := range uint64(1_000_000) {
			sink = sink*31 + i
		}
	}
	return spent
}

func noteRecording(r *http.Request) {
	const startingTime = 300 * time.Millisecond
	seconds, _ := strconv.Atoi(r.FormValue("seconds"))
	recordedFrom.Store(time.Now().Add(startingTime).UnixNano())
	recordedTo.Store(time.Now().Add(time.Duration(seconds) * time.Second).UnixNano())
	recordings.Add(1)
}

//go:noinline
func allocate(blocks int) {
	for range blocks {
		kept = make([]byte, blockBytes)
	}
}

//go:noinline
func contend() {
	var mutex sync.Mutex
	var group sync.WaitGroup
	for range 3 {
		group.Add(1)
		go func() {
			defer group.Done()
			mutex.Lock()
			defer mutex.Unlock()
			time.Sleep(20 * time.Millisecond)
		}()
	}
	group.Wait()
}

// work answers with the process's counters from before and after.
func work(w http.ResponseWriter, r *http.Request) {
	blocks, _ := strconv.Atoi(r.FormValue("mebibytes"))
	milliseconds, _ := strconv.Atoi(r.FormValue("milliseconds"))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	allocate(blocks)
	runtime.ReadMemStats(&after)
	contend()
	spent := spin(time.Duration(milliseconds)*time.Millisecond, r.FormValue("recorded") == "True")
	runtime.GC() // The heap profile is as of the last collection.
	_ = json.NewEncoder(w).Encode(map[string]uint64{
		"allocated": after.TotalAlloc - before.TotalAlloc,
		"cpu_ns":    uint64(spent),
	})
}

func main() {
	runtime.MemProfileRate = 4096 // Every block is sampled, and so counted exactly.
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	http.HandleFunc("/work", work)
	http.HandleFunc("/recordings", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(recordings.Load())
	})
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/profile") {
				noteRecording(r)
			}
			http.DefaultServeMux.ServeHTTP(w, r)
		})))
}
