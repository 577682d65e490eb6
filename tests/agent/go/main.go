// The same as split.c. With a second argument, "churn", it exercises the runtime instead: the
// collector, the scheduler, growing stacks, signals and the vDSO.
package main

import (
	"math/rand"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const rounds = 37000

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// It has no frame, so frame pointers alone would leave out its caller.
//
//go:noinline
func burn(rounds int) uint64 {
	x := uint64(1)
	for i := 0; i < rounds; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

//go:noinline
func heavy(rounds int) uint64 { return burn(3*rounds) + 1 }

//go:noinline
func light(rounds int) uint64 { return burn(rounds) + 1 }

func split() {
	length := rounds/2 + rand.Intn(rounds)
	heavy(length)
	light(length)
}

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func descend(depth int) int64 {
	if depth == 0 {
		return time.Now().UnixNano()
	}
	return descend(depth-1) + 1
}

func churn() {
	done := make(chan *tree)
	go func() {
		for i := 0; i < 100; i++ {
			descend(100)
		}
		done <- grow(10)
	}()
	<-done
}

func main() {
	seconds, err := strconv.ParseFloat(os.Args[1], 64)
	if err != nil {
		panic(err)
	}
	task := split
	if len(os.Args) > 2 {
		task = churn
	}
	var group sync.WaitGroup
	for i := 0; i < 2; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			count := 0
			for ; cpuSeconds() < seconds; count++ {
				task()
			}
			os.Stdout.WriteString(strconv.Itoa(count) + "\n")
		}()
	}
	group.Wait()
}
