package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// A program's stacks form an endless ranked list, and a sample draws a rank with
//
//	P(rank > r) = (1 + r/rankScale) ^ (1 - 1/rankExponent)
//
// so that the distinct stacks among n samples grow as n^rankExponent (Heaps' law). The first ranks
// are the stacks of a real profile; later ones are derived from them. The constants make
// `bench growth` give the same curves for this generator as for a real, busy Go service;
// docs/performance.md has both.
const (
	rankExponent = 0.66
	rankScale    = 500.0
	// How often a derived stack is spliced. Most splices give a path of functions already seen.
	splices = 4
	// The share of source files that a release edits.
	editedShare = 0.15
	// Go's profiler cuts stacks at this depth.
	maxDepth = 64
)

// occurrence is a place in the profile's samples.
type occurrence struct{ sample, depth int32 }

// program is a real profile, indexed so that new stacks can be derived from it.
type program struct {
	*Profile
	// For each location, the locations with the same functions (itself included), and its uses.
	siblings    [][]int32
	occurrences [][]occurrence
	// For each function, its first line. Not every profile states it.
	firstLine []int64
}

func loadProgram(path string) (*program, error) {
	profile, err := ReadProfile(path)
	if err != nil {
		return nil, err
	}
	if len(profile.samples) == 0 {
		return nil, fmt.Errorf("%s has no samples", path)
	}
	p := &program{
		Profile:     profile,
		siblings:    make([][]int32, len(profile.locations)),
		occurrences: make([][]occurrence, len(profile.locations)),
		firstLine:   make([]int64, len(profile.functions)),
	}
	groups := map[uint64][]int32{}
	keys := profile.locationKeys(false)
	for location, lines := range profile.locations {
		groups[keys[location]] = append(groups[keys[location]], int32(location))
		for _, l := range lines {
			if first := &p.firstLine[l.function]; *first == 0 || l.number < *first {
				*first = l.number
			}
		}
	}
	for location, key := range keys {
		p.siblings[location] = groups[key]
	}
	for i, s := range profile.samples {
		for depth, location := range s.stack {
			p.occurrences[location] = append(p.occurrences[location], occurrence{int32(i), int32(depth)})
		}
	}
	return p, nil
}

// ranking is one service's order of a program's stacks.
type ranking struct {
	*program
	seed  uint64
	order []int32
}

// rank shuffles the real stacks by weight: hot stacks stay hot, yet no two services are alike.
func (p *program) rank(seed uint64) *ranking {
	r := &ranking{program: p, seed: seed, order: make([]int32, len(p.samples))}
	keys := make([]float64, len(p.samples))
	for i, s := range p.samples {
		r.order[i] = int32(i)
		keys[i] = -math.Log(unit(hash(seed, uint64(i)))) / float64(max(s.values[0], 1))
	}
	slices.SortFunc(r.order, func(a, b int32) int { return cmp.Compare(keys[a], keys[b]) })
	return r
}

// draw is a rank and how often it came up.
type draw struct {
	rank  uint64
	count int64
}

// drawRanks takes n samples, and returns them in order of first appearance.
func drawRanks(random *rand.Rand, n int) []draw {
	draws := make([]draw, 0, n)
	position := make(map[uint64]int32, n)
	for range n {
		tail := math.Pow(1-random.Float64(), rankExponent/(rankExponent-1))
		rank := uint64(min(rankScale*(tail-1), 1<<60))
		if at, seen := position[rank]; seen {
			draws[at].count++
			continue
		}
		position[rank] = int32(len(draws))
		draws = append(draws, draw{rank, 1})
	}
	return draws
}

// stackAt returns the stack of a rank, which the caller must not change.
func (r *ranking) stackAt(rank uint64) stack {
	if rank < uint64(len(r.order)) {
		return r.samples[r.order[rank]].stack
	}
	state := hash(r.seed, rank)
	pick := func(n int) int {
		state = hash(state)
		return int(state % uint64(n))
	}
	derived := slices.Clone(r.samples[pick(len(r.samples))].stack)
	for range splices {
		// Keep the callers of one location and take its callees from another stack through it,
		// so that every call is one that the real program makes.
		cut := pick(len(derived))
		uses := r.occurrences[derived[cut]]
		use := uses[pick(len(uses))]
		derived = slices.Concat(r.samples[use.sample].stack[:use.depth], derived[cut:])
		derived = derived[:min(len(derived), maxDepth)]
	}
	for _, depth := range []int{0, pick(len(derived))} {
		siblings := r.siblings[derived[depth]]
		derived[depth] = siblings[pick(len(siblings))]
	}
	return derived
}

// build is one release of a service.
type build struct {
	*ranking
	id uint64
	// For each function, how far the edits so far have moved its lines.
	shift []int32
}

// release applies the given number of releases. Each adds lines in the middle of some files.
func (r *ranking) release(number int) *build {
	b := &build{ranking: r, id: hash(r.seed, uint64(number), 2), shift: make([]int32, len(r.functions))}
	for i, f := range r.functions {
		for n := range number {
			edit := hash(r.seed, uint64(n), uint64(f.file))
			if unit(edit) < editedShare && r.firstLine[i] > int64(edit%200) {
				b.shift[i] += int32(1 + hash(edit)%20)
			}
		}
	}
	return b
}

const (
	textStart = 0x400000
	textSize  = 1 << 26
)

// address lays the functions out anew for each release, with a function's locations close together.
func (b *build) address(location int32) int64 {
	var outermost int32
	if lines := b.locations[location]; len(lines) > 0 {
		outermost = lines[len(lines)-1].function
	}
	entry := hash(b.id, uint64(outermost)) % (textSize - 4096) &^ 31
	return int64(textStart + entry + hash(uint64(location))%4096)
}
