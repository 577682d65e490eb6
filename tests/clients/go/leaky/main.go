// A service with the Pyroscope SDK, a bounded cache, a batch that is flushed and a pool of workers.
// Its arguments are the server's URL, its name and, to make it leak memory and goroutines, "leak".
// Requests come by the clock, so that what it holds does not depend on how busy the machine is.
package main

import (
	"bytes"
	"container/list"
	"log"
	"os"
	"time"

	"github.com/grafana/pyroscope-go"
)

const (
	requestGap = 10 * time.Millisecond
	cacheItems = 200
	batchItems = 330
	poolSize   = 150
)

var (
	cache    = list.New()
	batch    [][]byte
	sessions = map[int][]byte{}
	jobs     = make(chan int)
)

//go:noinline
func cachePage() {
	cache.PushFront(make([]byte, 512<<10))
	if cache.Len() > cacheItems {
		cache.Remove(cache.Back())
	}
}

//go:noinline
func addToBatch() {
	if len(batch) == batchItems {
		batch = nil
	}
	batch = append(batch, make([]byte, 24<<10))
}

//go:noinline
func rememberSession(id int) {
	sessions[id] = bytes.Repeat([]byte{1}, 24<<10)
}

//go:noinline
func awaitReply(replies chan int) {
	<-replies
}

//go:noinline
func work() {
	for range jobs {
	}
}

//go:noinline
func handle(id int, leaks bool) {
	if id < cacheItems || id%20 == 0 {
		cachePage()
	}
	addToBatch()
	if id < poolSize {
		go work()
	}
	if leaks {
		rememberSession(id)
		go awaitReply(make(chan int))
	}
}

func main() {
	_, err := pyroscope.Start(pyroscope.Config{
		ServerAddress:   os.Args[1],
		ApplicationName: os.Args[2],
		UploadRate:      time.Second,
		ProfileTypes: []pyroscope.ProfileType{
			pyroscope.ProfileInuseSpace, pyroscope.ProfileGoroutines,
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	leaks := len(os.Args) > 3
	for id, start := 0, time.Now(); time.Since(start) < 5*time.Minute; id++ {
		time.Sleep(time.Until(start.Add(time.Duration(id) * requestGap)))
		handle(id, leaks)
	}
}
