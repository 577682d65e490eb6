package main

import (
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// A profile of a few minutes has too few samples to show how much a function's cost varies between
// pods and windows. The thread's CPU clock shows it exactly.
var (
	timed       bool
	timingsLock sync.Mutex
	timings     = map[string]int64{}
)

func threadNs() int64 {
	const clockThreadCPUTime = 3
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockThreadCPUTime, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

// stage is used as `defer stage("endpoint function")()`.
func stage(name string) func() {
	if !timed {
		return func() {}
	}
	runtime.LockOSThread()
	began := threadNs()
	return func() {
		spent := threadNs() - began
		runtime.UnlockOSThread()
		timingsLock.Lock()
		defer timingsLock.Unlock()
		timings[name] += spent
	}
}

// printTimings writes lines of "pod window endpoint function nanoseconds". Pods share their windows.
func printTimings(pod string, every time.Duration) {
	for {
		end := time.Now().Truncate(every).Add(every)
		time.Sleep(time.Until(end))
		timingsLock.Lock()
		for name, spent := range timings {
			fmt.Println(pod, end.Unix(), name, spent)
		}
		clear(timings)
		timingsLock.Unlock()
	}
}
