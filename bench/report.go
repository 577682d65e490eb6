package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"flarestack/bench/workload"
)

// report is what results.json holds.
type report struct {
	Plan    plan
	Machine string
	Zlib    string
	// By scenario, then by server. Only loads whose totals were right are here.
	Results map[string]map[string]*result
	Targets []verdict
}

// figure is something measured, of which less is better.
type figure struct {
	name   string
	format func(float64) string
	value  func(*result) float64
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return missing
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func ackLatency(name string, quantile float64) figure {
	return figure{"Acknowledgement, " + name, seconds, func(r *result) float64 {
		seen := 0
		for _, milliseconds := range slices.Sorted(maps.Keys(r.AckMilliseconds)) {
			if seen += r.AckMilliseconds[milliseconds]; float64(seen) >= quantile*float64(r.Requests) {
				return float64(milliseconds+1) / 1e3
			}
		}
		return missing
	}}
}

func queryTime(name string, cold bool) figure {
	title := name + ", warm"
	if cold {
		title = name + ", cold"
	}
	return figure{title, seconds, func(r *result) float64 {
		switch measured := r.Queries[name]; {
		case measured == nil:
			return missing
		case cold:
			return median(measured.Cold)
		default:
			return median(measured.Warm)
		}
	}}
}

// queryReads counts requests to a remote bucket.
func queryReads(name string, cold bool) figure {
	return figure{queryTime(name, cold).name + ": bucket reads", plain, func(r *result) float64 {
		measured := r.Queries[name]
		if measured == nil {
			return missing
		}
		if !cold {
			return median(measured.WarmReads)
		}
		var reads []float64
		for _, usage := range measured.ColdUsage {
			reads = append(reads, float64(usage.BucketRequests))
		}
		return median(reads)
	}}
}

// measured turns the zero of something that was left out into missing.
func measured(value float64) float64 {
	if value == 0 {
		return missing
	}
	return value
}

func (p pace) secondsPerProfile() float64 { return p.Seconds / float64(p.Profiles) }

var contentionFigures = []figure{
	{"1 h, whole, idle: median", seconds, func(r *result) float64 { return median(r.Contention.Idle) }},
	{"1 h, whole, during ingest: median", seconds, func(r *result) float64 { return median(r.Contention.Busy) }},
	{"1 h, whole, during ingest: slowest", seconds, func(r *result) float64 {
		return measured(slices.Max(append([]float64{0}, r.Contention.Busy...)))
	}},
	{"Queries during ingest", plain, func(r *result) float64 { return float64(len(r.Contention.Busy)) }},
	{"Time per profile, alone", seconds, func(r *result) float64 { return r.Contention.Alone.secondsPerProfile() }},
	{"Time per profile, amid queries", seconds, func(r *result) float64 { return r.Contention.Queried.secondsPerProfile() }},
	{"Throughput lost to queries", percent, func(r *result) float64 {
		return 1 - r.Contention.Alone.secondsPerProfile()/r.Contention.Queried.secondsPerProfile()
	}},
}

var (
	zlibPerProfile = figure{"zlib's CPU to inflate it", seconds, func(r *result) float64 { return measured(r.ZlibSeconds) / float64(r.Profiles) }}
	zlibMultiple   = figure{"CPU over zlib's", times, func(r *result) float64 { return r.Usage.CPUSeconds / measured(r.ZlibSeconds) }}

	cpuPerProfile = figure{"CPU per profile", seconds, func(r *result) float64 { return r.Usage.CPUSeconds / float64(r.Profiles) }}
	peakMemory    = figure{"Peak memory", byteSize, func(r *result) float64 { return float64(r.Usage.PeakRSSBytes) }}
	inputBytes    = figure{"Gzipped input", byteSize, func(r *result) float64 { return float64(r.InputBytes) }}
	storedBytes   = figure{"Stored bytes", byteSize, func(r *result) float64 { return float64(r.Stored.Bytes) }}
	retries       = figure{"Retried requests", plain, func(r *result) float64 { return float64(r.Retries) }}

	storageFigures = []figure{
		storedBytes,
		{"Objects", plain, func(r *result) float64 { return float64(r.Stored.Objects) }},
		{"Index", byteSize, func(r *result) float64 { return measured(float64(r.IndexBytes)) }},
		{"Written to disk", byteSize, func(r *result) float64 { return float64(r.Usage.WrittenBytes) }},
		{"Written per stored byte", plain, func(r *result) float64 { return float64(r.Usage.WrittenBytes) / float64(r.Stored.Bytes) }},
		{"Bucket requests", plain, func(r *result) float64 { return float64(r.Usage.BucketRequests) }},
	}
	// Only a load at real speed can say this: a faster one packs more profiles into each flush.
	bucketRequestsPerHour = figure{"Bucket requests an hour", plain, func(r *result) float64 {
		return math.Round(float64(r.Usage.BucketRequests) / r.LoadSeconds * 3600)
	}}
)

func (f figure) of(r *result) float64 {
	if r == nil {
		return missing
	}
	return f.value(r)
}

// figures lists what the scenario says something about.
func (sc scenario) figures(queries []string) []figure {
	if sc.sequel != nil {
		return contentionFigures
	}
	var list []figure
	if !sc.onlyQueries() {
		list = []figure{cpuPerProfile, zlibPerProfile, zlibMultiple, peakMemory,
			ackLatency("median", 0.5), ackLatency("99th percentile", 0.99), retries}
		if sc.realTime {
			list = append(list, bucketRequestsPerHour)
		}
		if len(sc.ranges) > 0 {
			list = append(list, storageFigures...)
		}
	}
	for _, name := range queries {
		list = append(list, queryTime(name, true), queryTime(name, false))
		if sc.remote {
			list = append(list, queryReads(name, true), queryReads(name, false))
		}
	}
	return list
}

// verdict holds one of Flarestack's figures to a target: Reference / Flarestack >= Target.
type verdict struct {
	Name                  string
	Flarestack, Reference float64
	Ratio, Target         float64
	Met                   bool
	format                func(float64) string
}

func (r *report) judge() {
	against := func(scenario string, f figure, referenceName string, reference, target float64) {
		own := f.of(r.Results[scenario][flarestackName])
		if ratio := reference / own; !math.IsNaN(ratio) && !math.IsInf(ratio, 0) {
			name := fmt.Sprintf("%s: %s, against %s", scenario, f.name, referenceName)
			r.Targets = append(r.Targets, verdict{name, own, reference, ratio, target, ratio >= target, f.format})
		}
	}
	peer := func(scenario string, f figure, target float64) {
		against(scenario, f, "Pyroscope", f.of(r.Results[scenario][pyroscopeName]), target)
	}
	own := func(scenario string, f, reference figure, target float64) {
		against(scenario, f, strings.ToLower(reference.name), reference.of(r.Results[scenario][flarestackName]), target)
	}
	peer("dense", cpuPerProfile, 6)
	against("dense", cpuPerProfile, "four times zlib's", 4*zlibPerProfile.of(r.Results["dense"][flarestackName]), 1)
	peer("dense", peakMemory, 5)
	for _, scenario := range []string{"dense", "month"} {
		peer(scenario, storedBytes, 5)
		own(scenario, storedBytes, inputBytes, 20)
	}
	peer("dense", queryTime("1 h, whole", true), 10)
	peer("month", queryTime("30 d, whole", true), 100)
	peer("month", queryTime("30 d, one version", true), 100)
	for _, cold := range []bool{true, false} {
		for _, name := range []string{functionTable, dailySeries} {
			own("month", queryTime("30 d, "+name, cold), queryTime("30 d, whole", cold), 1.0/3)
		}
		own("dense", queryTime("1 h, "+fleetSearch, cold), queryTime("1 h, "+fleetGraph, cold), 1.0/3)
	}
	for _, scenario := range []string{"otlp-60", "otlp-1300", "jfr"} {
		peer(scenario, cpuPerProfile, 3)
	}
	against("live", ackLatency("median", 0.5), "50 ms", 0.050, 1)
}

func machine() string {
	model := "unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	return fmt.Sprintf("%d cores, %s", runtime.NumCPU(), model)
}

func (r *report) printScenario(sc scenario) {
	// The table compares two results: the servers', or Flarestack's at two sizes.
	left, right := r.Results[sc.name][flarestackName], r.Results[sc.name][sc.peer]
	t := table{{"", "Flarestack", "Pyroscope", "Ratio"}}
	if sc.peer == parcaName {
		t[0][2] = "Parca"
	}
	if sc.name == "tenfold" {
		left, right = r.Results["month"][flarestackName], left
		t = table{{"", "Month", "Ten times", "Growth"}}
	}
	var queries []string
	var loaded *result
	for _, loaded = range r.Results[sc.name] {
		queries = slices.AppendSeq(queries, maps.Keys(loaded.Queries))
	}
	if loaded == nil {
		return
	}
	slices.Sort(queries)
	for _, f := range sc.figures(slices.Compact(queries)) {
		t.add(f.name, f.format(f.of(left)), f.format(f.of(right)), times(f.of(right)/f.of(left)))
	}
	fmt.Printf("\n%s: %d profiles in %d requests, %s\n",
		sc.name, loaded.Profiles, loaded.Requests, byteSize(float64(loaded.InputBytes)))
	if sc.roles {
		printRoles(loaded)
	} else {
		fmt.Printf("\n%s", t)
	}
}

// printReport shows everything that the working directory has measured, and writes results.json.
func printReport(dir string, p plan) error {
	r := &report{Plan: p, Machine: machine(), Zlib: workload.ZlibVersion(), Results: map[string]map[string]*result{}}
	for _, sc := range p.Size.scenarios() {
		r.Results[sc.name] = map[string]*result{}
		for _, name := range []string{flarestackName, pyroscopeName, parcaName} {
			saved := &result{}
			if err := readJSON(filepath.Join(dir, sc.name, name, stateFile), saved); err != nil {
				return err
			}
			if saved.Checked {
				r.Results[sc.name][name] = saved
			}
		}
		r.printScenario(sc)
	}
	r.judge()
	t := table{{"Target", "Flarestack", "Reference", "Ratio", "At least", ""}}
	for _, v := range r.Targets {
		outcome := "MISSED"
		if v.Met {
			outcome = "met"
		}
		t.add(v.Name, v.format(v.Flarestack), v.format(v.Reference), times(v.Ratio), times(v.Target), outcome)
	}
	path := filepath.Join(dir, "results.json")
	fmt.Printf("\n%s\n%s; zlib %s. Every measurement is in %s\n", t, r.Machine, r.Zlib, path)
	return writeJSON(path, r)
}
