package main

import (
	"fmt"
	"maps"
	"slices"

	"flarestack/bench/server"
)

// printRoles shows what each of Flarestack's processes spent on a load, and on each query.
func printRoles(r *result) {
	profiles, work := float64(r.Profiles), r.Work
	t := table{{"", "CPU per profile", "CPU per stored MB", "Peak memory"}}
	for _, role := range server.RoleNames {
		usage := r.Usage.Roles[role]
		t.add(role, seconds(usage.CPUSeconds/profiles), seconds(usage.CPUSeconds/float64(r.Stored.Bytes)*1e6),
			byteSize(float64(usage.PeakRSSBytes)))
	}
	fmt.Printf("\n%s", t)

	t = table{{"", "Measured"}}
	t.add("Segments; datasets in them", plain(work.Segments)+"; "+plain(work.Datasets))
	t.add("Compaction jobs", plain(work.Jobs))
	t.add("Raft entries", plain(work.LogEntries))
	t.add("The metastore's CPU per segment", seconds(r.Usage.Roles["metastore"].CPUSeconds/work.Segments))
	t.add("The same per dataset", seconds(r.Usage.Roles["metastore"].CPUSeconds/work.Datasets))
	t.add("Segment bytes per profile", byteSize(work.SegmentBytes/profiles))
	t.add("Block bytes written per profile", byteSize(work.BlockBytes/profiles))
	t.add("Stored bytes per profile", byteSize(float64(r.Stored.Bytes)/profiles))
	t.add("Index; objects in it", byteSize(float64(r.IndexBytes))+"; "+plain(float64(r.Stored.Objects)))
	fmt.Printf("\n%s", t)

	readers := []string{"query-frontend", "query-backend", "metastore"}
	t = table{append([]string{"A cold query's CPU; peak memory"}, readers...)}
	for _, name := range slices.Sorted(maps.Keys(r.Queries)) {
		row := []string{name}
		for _, role := range readers {
			var cpu, peak []float64
			for _, usage := range r.Queries[name].ColdUsage {
				cpu, peak = append(cpu, usage.Roles[role].CPUSeconds), append(peak, float64(usage.Roles[role].PeakRSSBytes))
			}
			row = append(row, seconds(median(cpu))+"; "+byteSize(median(peak)))
		}
		t.add(row...)
	}
	if len(t) > 1 {
		fmt.Printf("\n%s", t)
	}
}
