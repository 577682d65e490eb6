package main

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

// cores is a set of CPUs as the kernel takes it.
type cores [128]byte

func affinity(call uintptr, thread int, set *cores) error {
	if _, _, errno := syscall.RawSyscall(call, uintptr(thread), unsafe.Sizeof(*set), uintptr(unsafe.Pointer(set))); errno != 0 {
		return errno
	}
	return nil
}

// apart has start's child run on one core, and this process on the others. A flood that shared a
// core with the server would measure the kernel's scheduler.
func apart(start func() error) error {
	// The child inherits this thread's cores, and is told to stop when this thread ends.
	runtime.LockOSThread()
	var own, server cores
	if runtime.NumCPU() < 2 {
		return errors.New("this needs two cores")
	}
	if err := affinity(syscall.SYS_SCHED_GETAFFINITY, 0, &own); err != nil {
		return err
	}
	for i, bits := range own {
		if bits != 0 {
			server[i] = bits & -bits
			own[i] &^= server[i]
			break
		}
	}
	if err := affinity(syscall.SYS_SCHED_SETAFFINITY, 0, &server); err != nil {
		return err
	}
	if err := start(); err != nil {
		return err
	}
	runtime.GOMAXPROCS(runtime.NumCPU() - 1)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		err = errors.Join(err, affinity(syscall.SYS_SCHED_SETAFFINITY, id, &own))
	}
	return err
}
