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

// span is a part of program.frames.
type span struct{ from, to int32 }

// program is a real profile, indexed so that new stacks can be derived from it.
type program struct {
	*Profile
	// The samples' stacks, end to end, since deriving one costs little but cache misses.
	frames []int32
	stacks []span
	// For each location, the locations with the same functions (itself included), and the callees
	// of each of its uses.
	siblings [][]int32
	callees  [][]span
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
		Profile:   profile,
		siblings:  make([][]int32, len(profile.locations)),
		callees:   make([][]span, len(profile.locations)),
		firstLine: make([]int64, len(profile.functions)),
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
	for _, s := range profile.samples {
		from := int32(len(p.frames))
		for depth, location := range s.stack {
			p.callees[location] = append(p.callees[location], span{from, from + int32(depth)})
		}
		p.frames = append(p.frames, s.stack...)
		p.stacks = append(p.stacks, span{from, int32(len(p.frames))})
	}
	return p, nil
}

func (p *program) part(s span) stack { return p.frames[s.from:s.to] }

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

// stackAt returns the stack of a rank, which the caller must not change. It may lie in room.
func (r *ranking) stackAt(rank uint64, room *[maxDepth]int32) stack {
	if rank < uint64(len(r.order)) {
		return r.part(r.stacks[r.order[rank]])
	}
	state := hash(r.seed, rank)
	pick := func(n int) int {
		state = hash(state)
		return int(state % uint64(n))
	}
	derived := r.part(r.stacks[pick(len(r.stacks))])
	for range splices {
		// Keep the callers of one location and take its callees from another stack through it,
		// so that every call is one that the real program makes.
		cut := pick(len(derived))
		uses := r.callees[derived[cut]]
		callees := r.part(uses[pick(len(uses))])
		depth := min(len(callees), maxDepth)
		derived = room[:depth+copy(room[depth:], derived[cut:])]
		copy(derived, callees)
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
	// For each location, and one more for the end of the last one's lines.
	sites []site
	lines []movedLine
	gzip  func(raw []byte) []byte
}

type site struct{ address, firstLine int32 }

type movedLine struct{ function, number int32 }

// release applies the given number of releases. Each adds lines in the middle of some files.
func (r *ranking) release(number int) *build {
	b := &build{ranking: r, id: hash(r.seed, uint64(number), 2), shift: make([]int32, len(r.functions)), gzip: compress}
	for i, f := range r.functions {
		for n := range number {
			edit := hash(r.seed, uint64(n), uint64(f.file))
			if unit(edit) < editedShare && r.firstLine[i] > int64(edit%200) {
				b.shift[i] += int32(1 + hash(edit)%20)
			}
		}
	}
	for location, lines := range r.locations {
		b.sites = append(b.sites, site{b.place(location), int32(len(b.lines))})
		for _, l := range lines {
			b.lines = append(b.lines, movedLine{l.function, int32(l.number) + b.shift[l.function]})
		}
	}
	b.sites = append(b.sites, site{firstLine: int32(len(b.lines))})
	return b
}

func (b *build) address(location int32) int64 { return int64(b.sites[location].address) }

func (b *build) linesOf(location int32) []movedLine {
	return b.lines[b.sites[location].firstLine:b.sites[location+1].firstLine]
}

const (
	textStart = 0x400000
	textSize  = 1 << 26
)

// place lays the functions out anew for each release, with a function's locations close together.
func (b *build) place(location int) int32 {
	var outermost int32
	if lines := b.locations[location]; len(lines) > 0 {
		outermost = lines[len(lines)-1].function
	}
	entry := hash(b.id, uint64(outermost)) % (textSize - 4096) &^ 31
	return int32(textStart + entry + hash(uint64(location))%4096)
}
