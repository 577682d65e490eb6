package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// Usage is what a server has spent.
type Usage struct {
	CPUSeconds     float64
	PeakRSSBytes   int64
	WrittenBytes   int64 // To disk: objects, logs and index.
	BucketRequests int64
	// Of each process, if there are several.
	Roles map[string]Usage `json:",omitempty"`
}

// Plus adds what a process spent between two readings.
func (u Usage) Plus(before, after Usage) Usage {
	sum := Usage{
		CPUSeconds:     u.CPUSeconds + after.CPUSeconds - before.CPUSeconds,
		PeakRSSBytes:   max(u.PeakRSSBytes, after.PeakRSSBytes),
		WrittenBytes:   u.WrittenBytes + after.WrittenBytes - before.WrittenBytes,
		BucketRequests: u.BucketRequests + after.BucketRequests - before.BucketRequests,
		Roles:          map[string]Usage{},
	}
	for role, usage := range after.Roles {
		sum.Roles[role] = u.Roles[role].Plus(before.Roles[role], usage)
	}
	return sum
}

// procNumber returns the number after the marker in a file of /proc.
func (p *process) procNumber(file, marker string) (int64, error) {
	path := fmt.Sprintf("/proc/%d/%s", p.running.Process.Pid, file)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), marker)
	if words := strings.Fields(rest); len(words) > 0 {
		return strconv.ParseInt(words[0], 10, 64)
	}
	return 0, fmt.Errorf("%s lacks %q", path, marker)
}

// cpuSeconds reads the clock of clock_getcpuclockid(3). /proc counts in steps of 10 ms.
func (p *process) cpuSeconds() (float64, error) {
	const schedulerClock = 2
	var spent syscall.Timespec
	clock := ^p.running.Process.Pid<<3 | schedulerClock
	if _, _, errno := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&spent)), 0); errno != 0 {
		return 0, fmt.Errorf("reading the CPU time of the %s: %w", p.role, errno)
	}
	return time.Duration(spent.Nano()).Seconds(), nil
}

func (p *process) usage() (Usage, error) {
	seconds, cpuErr := p.cpuSeconds()
	peakKiB, peakErr := p.procNumber("status", "VmHWM:")
	written, writtenErr := p.procNumber("io", "\nwrite_bytes:")
	return Usage{CPUSeconds: seconds, PeakRSSBytes: peakKiB << 10, WrittenBytes: written}, errors.Join(cpuErr, peakErr, writtenErr)
}

// KernelUsage reads the kernel's accounts of the running processes, without a word to them.
func (s *Server) KernelUsage() (Usage, error) {
	total := Usage{Roles: map[string]Usage{}}
	for _, p := range s.processes {
		usage, err := p.usage()
		if err != nil {
			return Usage{}, err
		}
		total.CPUSeconds += usage.CPUSeconds
		total.PeakRSSBytes += usage.PeakRSSBytes
		total.WrittenBytes += usage.WrittenBytes
		if p.role != wholeRole {
			total.Roles[p.role] = usage
		}
	}
	return total, nil
}

// Usage adds the count of bucket requests to that.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	usage, err := s.KernelUsage()
	if s.Remote != nil {
		usage.BucketRequests = s.Remote.requests.Load()
	} else if err == nil {
		var requests float64
		requests, err = s.SumMetrics(ctx, s.bucketRequestsMetric())
		usage.BucketRequests = int64(requests)
	}
	return usage, err
}
