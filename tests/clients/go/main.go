// An ordinary Go program with the Pyroscope SDK. Its argument is the server's URL, and
// TOKEN holds its token, if it needs one.
package main

import (
	"context"
	"log"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/grafana/pyroscope-go"
)

var (
	sink uint64
	held [][]byte
	lock sync.Mutex
)

//go:noinline
func hotFunction() {
	for i := uint64(0); i < 20_000_000; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func holdMemory() {
	for range 16 {
		held = append(held, make([]byte, 4<<20))
	}
}

//go:noinline
func takeTurns() {
	for {
		lock.Lock()
		time.Sleep(20 * time.Millisecond)
		lock.Unlock()
	}
}

func main() {
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	user, token := "", os.Getenv("TOKEN")
	if token != "" {
		user = "go-app"
	}
	_, err := pyroscope.Start(pyroscope.Config{
		ApplicationName: "go-app",
		ServerAddress:   os.Args[1],
		Tags:            map[string]string{"env": "test"},
		UploadRate:      time.Second,
		Logger:          pyroscope.StandardLogger,

		BasicAuthUser:     user,
		BasicAuthPassword: token,

		ProfileTypes: []pyroscope.ProfileType{
			pyroscope.ProfileCPU, pyroscope.ProfileGoroutines,
			pyroscope.ProfileAllocObjects, pyroscope.ProfileAllocSpace,
			pyroscope.ProfileInuseObjects, pyroscope.ProfileInuseSpace,
			pyroscope.ProfileMutexCount, pyroscope.ProfileMutexDuration,
			pyroscope.ProfileBlockCount, pyroscope.ProfileBlockDuration,
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	holdMemory()
	go takeTurns()
	go takeTurns()
	for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); {
		pyroscope.TagWrapper(context.Background(), pyroscope.Labels("route", "checkout"),
			func(context.Context) { hotFunction() })
		time.Sleep(50 * time.Millisecond)
	}
}
