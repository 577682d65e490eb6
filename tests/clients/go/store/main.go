// A small web service that does ordinary work, for finding regressions in a real program.
//
//	store serve -listen ADDRESS [-server URL] [-version V] [-pod P] [-slow] [-timings 30s]
//	store load [-rate N] [-seed S] URL...
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/grafana/pyroscope-go"
)

var served atomic.Int64

func serve(arguments []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	listen := flags.String("listen", "127.0.0.1:8080", "address to serve on")
	server := flags.String("server", "", "where to send profiles")
	version := flags.String("version", "1", "the version label")
	pod := flags.String("pod", "store-0", "the pod label")
	every := flags.Duration("timings", 0, "print each stage's exact CPU time this often")
	flags.BoolVar(&slowRelease, "slow", false, "be the release in which scoreItems is slower")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	if *server != "" {
		_, err := pyroscope.Start(pyroscope.Config{
			ApplicationName: "store",
			ServerAddress:   *server,
			Tags:            map[string]string{"version": *version, "pod": *pod},
			UploadRate:      3 * time.Second,
			DisableGCRuns:   true,
			ProfileTypes:    []pyroscope.ProfileType{pyroscope.ProfileCPU, pyroscope.ProfileAllocSpace},
		})
		if err != nil {
			return err
		}
	}
	if timed = *every > 0; timed {
		go printTimings(*pod, *every)
	}
	http.HandleFunc("/search", handleSearch)
	http.HandleFunc("/checkout", handleCheckout)
	http.HandleFunc("/report", handleReport)
	http.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "store_requests_total", served.Load())
	})
	return http.ListenAndServe(*listen, nil)
}

func main() {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "serve":
		log.Fatal(serve(os.Args[2:]))
	case len(os.Args) > 1 && os.Args[1] == "load":
		log.Fatal(load(os.Args[2:]))
	}
	log.Fatal("usage: store serve|load [flags]")
}
