// A Go service that mostly waits, and serves fgprof beside net/http/pprof.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"time"

	"github.com/felixge/fgprof"
)

//go:noinline
func hotWait() {
	time.Sleep(time.Hour)
}

func main() {
	go hotWait()
	http.Handle("/debug/fgprof", fgprof.Handler())
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
