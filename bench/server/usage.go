package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Usage is what a server has spent.
type Usage struct {
	CPUSeconds     float64
	PeakRSSBytes   int64
	WrittenBytes   int64 // To disk: objects, logs and index.
	BucketRequests int64
}

// Plus adds what a process spent between two readings.
func (u Usage) Plus(before, after Usage) Usage {
	return Usage{
		CPUSeconds:     u.CPUSeconds + after.CPUSeconds - before.CPUSeconds,
		PeakRSSBytes:   max(u.PeakRSSBytes, after.PeakRSSBytes),
		WrittenBytes:   u.WrittenBytes + after.WrittenBytes - before.WrittenBytes,
		BucketRequests: u.BucketRequests + after.BucketRequests - before.BucketRequests,
	}
}

// procNumber returns the number that is offset words after the last marker in a file of /proc.
func (s *Server) procNumber(file, marker string, offset int) (int64, error) {
	path := fmt.Sprintf("/proc/%d/%s", s.process.Pid, file)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	if at := strings.LastIndex(string(text), marker); at >= 0 {
		if words := strings.Fields(string(text[at+len(marker):])); offset < len(words) {
			return strconv.ParseInt(words[offset], 10, 64)
		}
	}
	return 0, fmt.Errorf("%s lacks %q", path, marker)
}

// Usage reads the kernel's accounts of the running process, and its count of bucket requests.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	const ticksPerSecond = 100 // USER_HZ, fixed by the kernel's ABI.
	user, userErr := s.procNumber("stat", ")", 11)
	system, systemErr := s.procNumber("stat", ")", 12)
	peakKiB, peakErr := s.procNumber("status", "VmHWM:", 0)
	written, writtenErr := s.procNumber("io", "\nwrite_bytes:", 0)
	requests, requestsErr := s.sumMetrics(ctx, s.BucketRequestsMetric())
	usage := Usage{float64(user+system) / ticksPerSecond, peakKiB << 10, written, int64(requests)}
	return usage, errors.Join(userErr, systemErr, peakErr, writtenErr, requestsErr)
}

func eachFile(root string, visit func(path string, size int64) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(path, info.Size())
	})
}

// allocatedBytes adds up the server's files that match a glob.
func (s *Server) allocatedBytes(glob string) (int64, error) {
	paths, err := filepath.Glob(filepath.Join(s.Dir, glob))
	if err != nil || len(paths) == 0 {
		return 0, fmt.Errorf("%s has no %s", s.Dir, glob)
	}
	var total int64
	for _, path := range paths {
		var status syscall.Stat_t
		if err := syscall.Stat(path, &status); err != nil {
			return 0, err
		}
		// The file may have been grown ahead of need.
		total += min(status.Size, status.Blocks*512)
	}
	return total, nil
}

// EvictBucket drops the stopped server's objects from the page cache.
func (s *Server) EvictBucket() error {
	const posixFadviseDontNeed = 4
	return eachFile(filepath.Join(s.Dir, s.BucketDir()), func(path string, _ int64) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		// Dirty pages would stay.
		if err := file.Sync(); err != nil {
			return err
		}
		if _, _, errno := syscall.Syscall6(syscall.SYS_FADVISE64, file.Fd(), 0, 0, posixFadviseDontNeed, 0, 0); errno != 0 {
			return fmt.Errorf("evicting %s: %w", path, errno)
		}
		return nil
	})
}
