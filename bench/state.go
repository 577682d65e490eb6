package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"flarestack/bench/server"
)

// The working directory:
//
//	plan.json                   what is being measured; fixed by the first run
//	SCENARIO/requests/          the generated requests
//	SCENARIO/SERVER/data/       the server's data directory
//	SCENARIO/SERVER/minio/      its bucket, if that is remote
//	SCENARIO/SERVER/state.json  how far the load has come, and what was measured
//	results.json                all of the above that the report shows

// plan fixes the requests.
type plan struct {
	Size size
	Seed uint64
	// When the data ends: in the last hour, because Pyroscope finds data by its time of arrival,
	// and off the full hour, as a user's "last 30 days" would be.
	End time.Time
}

// result is one server's run of one scenario.
type result struct {
	// Requests before this one are acknowledged.
	Acknowledged int
	Requests     int
	Profiles     int
	InputBytes   int64
	Retries      int
	LoadSeconds  float64
	// How many acknowledgements took each whole number of milliseconds.
	AckMilliseconds map[int]int
	Usage           server.Usage
	Settled         bool
	// Set last, once the totals have been checked.
	Checked    bool
	Stored     server.Stored
	IndexBytes int64
	Queries    map[string]*timings
	// What zlib needs to inflate all the input. It is kept with Flarestack's result.
	ZlibSeconds float64     `json:",omitempty"`
	Contention  *contention `json:",omitempty"`
	Work        server.Work `json:",omitzero"`
}

// timings holds every measurement of one query, in seconds.
type timings struct {
	Cold, Warm []float64
	// What each cold one cost. Its bucket requests are the reads of a remote bucket.
	ColdUsage []server.Usage
	WarmReads []float64
}

// readJSON leaves value as it is if the file is absent.
func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON(path string, value any) error {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// openPlan returns the directory's plan, which must agree with the one asked for.
func openPlan(dir string, wanted size, seed uint64) (plan, error) {
	const pastTheHour = 37 * time.Minute
	path := filepath.Join(dir, "plan.json")
	p := plan{wanted, seed, time.Now().UTC().Add(-pastTheHour).Truncate(time.Hour).Add(pastTheHour)}
	if err := readJSON(path, &p); err != nil {
		return p, err
	}
	if p.Size != wanted || p.Seed != seed {
		return p, fmt.Errorf("%s was begun with another size or seed; delete it or choose another --dir", dir)
	}
	return p, writeJSON(path, p)
}

const stateFile = "state.json"
