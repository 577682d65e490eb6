package workload

import (
	"hash/fnv"
	"math"
	"time"
)

// GrowthPoint counts what a run of consecutive profiles has held so far.
type GrowthPoint struct {
	Profiles   int
	Ticks      int64
	Records    int // pprof Sample messages.
	ByLine     int // Distinct stacks of functions and lines.
	ByFunction int // Distinct stacks of functions.
}

// Growth follows the distinct stacks in consecutive CPU profiles of one program.
type Growth struct {
	Points             []GrowthPoint
	byLine, byFunction map[uint64]struct{}
}

// locationKeys identifies each location by its function names, and its lines if asked.
func (p *Profile) locationKeys(withLines bool) []uint64 {
	names := make([]uint64, len(p.functions))
	for i, f := range p.functions {
		hasher := fnv.New64a()
		_, _ = hasher.Write([]byte(p.strings[f.name]))
		names[i] = hasher.Sum64()
	}
	keys := make([]uint64, len(p.locations))
	for i, lines := range p.locations {
		for _, l := range lines {
			keys[i] = hash(keys[i], names[l.function])
			if withLines {
				keys[i] = hash(keys[i], uint64(l.number))
			}
		}
	}
	return keys
}

func addStacks(seen map[uint64]struct{}, p *Profile, withLines bool) int {
	keys := p.locationKeys(withLines)
	for _, s := range p.samples {
		var key uint64
		for _, location := range s.stack {
			key = hash(key, keys[location])
		}
		seen[key] = struct{}{}
	}
	return len(seen)
}

// Add takes the next profile, whose first sample type counts ticks.
func (g *Growth) Add(p *Profile) {
	var point GrowthPoint
	if len(g.Points) == 0 {
		g.byLine, g.byFunction = map[uint64]struct{}{}, map[uint64]struct{}{}
	} else {
		point = g.Points[len(g.Points)-1]
	}
	point.Profiles++
	point.Records += len(p.samples)
	for _, s := range p.samples {
		point.Ticks += s.values[0]
	}
	point.ByLine = addStacks(g.byLine, p, true)
	point.ByFunction = addStacks(g.byFunction, p, false)
	g.Points = append(g.Points, point)
}

// Exponent fits distinct = k × ticks^exponent, by least squares on the logarithms.
func (g *Growth) Exponent(distinct func(GrowthPoint) int) float64 {
	var n, sumX, sumY, sumXX, sumXY float64
	for _, point := range g.Points {
		x, y := math.Log(float64(point.Ticks)), math.Log(float64(distinct(point)))
		n, sumX, sumY, sumXX, sumXY = n+1, sumX+x, sumY+y, sumXX+x*x, sumXY+x*y
	}
	return (n*sumXY - sumX*sumY) / (n*sumXX - sumX*sumX)
}

// GeneratedGrowth follows the first profiles of one generated pod. It also returns their mean
// gzipped size.
func GeneratedGrowth(corpus *Corpus, seed uint64, profiles int) (*Growth, int, error) {
	span := time.Duration(profiles) * time.Minute
	fleet := Fleet{Pods: []int{1}, Span: span, CPUInterval: time.Minute, ReleaseInterval: span}
	source := fleet.Source(corpus, seed, time.Unix(0, 0).Add(span)).(*fleetSource)
	growth, size := &Growth{}, 0
	for i := range source.Len() {
		encoded := source.profile(i)
		profile, err := parseProfile(encoded)
		if err != nil {
			return nil, 0, err
		}
		growth.Add(profile)
		size += len(encoded)
	}
	return growth, size / source.Len(), nil
}
