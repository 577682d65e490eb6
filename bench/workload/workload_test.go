package workload

import (
	"bytes"
	"math"
	"os"
	"sync"
	"testing"
	"time"
)

var openCorpus = sync.OnceValues(func() (*Corpus, error) { return OpenCorpus(os.Getenv("CORPUS")) })

func testCorpus(t *testing.T) *Corpus {
	corpus, err := openCorpus()
	if err != nil {
		t.Fatalf("%v; set CORPUS", err)
	}
	return corpus
}

func testFleet(t *testing.T, seed uint64) *fleetSource {
	fleet := Fleet{
		Pods: []int{2, 1, 1, 1, 1}, Span: 4 * time.Minute,
		CPUInterval: time.Minute, HeapInterval: 2 * time.Minute, ReleaseInterval: 2 * time.Minute,
	}
	return fleet.Source(testCorpus(t), seed, time.Unix(1e9, 0)).(*fleetSource)
}

func TestRowsStateTheTotalsOfTheProfiles(t *testing.T) {
	source := testFleet(t, 1)
	if source.Len() != 6*(4+2) {
		t.Fatalf("%d requests", source.Len())
	}
	for i := range source.Len() {
		profile, err := parseProfile(source.profile(i))
		if err != nil {
			t.Fatal(err)
		}
		row := source.Rows(i)[0]
		column := map[string]int{TypeCPU: 1, TypeHeap: 0}[row.Type]
		var total int64
		for _, s := range profile.samples {
			total += s.values[column]
		}
		if total != row.Total {
			t.Errorf("profile %d holds %d, its row says %d", i, total, row.Total)
		}
	}
}

func TestARequestDependsOnlyOnSeedAndIndex(t *testing.T) {
	used, fresh, other := testFleet(t, 1), testFleet(t, 1), testFleet(t, 2)
	last := used.Len() - 1
	for i := range last {
		used.profile(i)
	}
	if !bytes.Equal(used.profile(last), fresh.profile(last)) {
		t.Error("earlier requests changed a later one")
	}
	if bytes.Equal(used.profile(last), other.profile(last)) {
		t.Error("the seed changes nothing")
	}
}

func TestAReleaseMovesLinesAndKeepsFunctions(t *testing.T) {
	ranked := testCorpus(t).cpu.rank(1)
	var growth Growth
	for release := range 2 {
		profile, err := parseProfile(cpuProfile(ranked.release(release), 7, 1, meanCPUTicks, false))
		if err != nil {
			t.Fatal(err)
		}
		growth.Add(profile)
	}
	before, after := growth.Points[0], growth.Points[1]
	if after.ByFunction != before.ByFunction || after.ByLine < before.ByLine*5/4 {
		t.Errorf("the same samples took the stacks from %+v to %+v", before, after)
	}
}

func TestProfilesAreAsLargeAndAsVariedAsRealOnes(t *testing.T) {
	growth, meanBytes, err := GeneratedGrowth(testCorpus(t), 1, 15)
	if err != nil {
		t.Fatal(err)
	}
	last := growth.Points[len(growth.Points)-1]
	if samples := last.Records / last.Profiles; samples < 600 || meanBytes < 40000 {
		t.Errorf("%d samples and %d bytes a profile", samples, meanBytes)
	}
	// Measured on a real service: 5,651 distinct stacks in 10,036 ticks.
	if share := float64(last.ByLine) / float64(last.Ticks); math.Abs(share-0.56) > 0.06 {
		t.Errorf("%d distinct stacks in %d ticks", last.ByLine, last.Ticks)
	}
}
