package server

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// Flarestack is `flarestack serve` on default settings.
type Flarestack struct{}

func (Flarestack) Name() string                 { return "flarestack" }
func (Flarestack) BucketDir() string            { return "data/bucket" }
func (Flarestack) BucketRequestsMetric() string { return "flarestack_bucket_requests_total" }

// IndexBytes asks the server, whose index is in memory.
func (Flarestack) IndexBytes(ctx context.Context, s *Server) (int64, error) {
	size, err := s.sumMetrics(ctx, "flarestack_metastore_index_bytes")
	return int64(size), err
}

func (Flarestack) Arguments(ports []int) []string {
	return []string{"serve", "--listen", address(ports[0]), "--data-dir", "data"}
}

// Settle runs all due compaction and deletes what it replaced.
func (Flarestack) Settle(ctx context.Context, s *Server) error {
	output, err := exec.CommandContext(ctx, s.Binary, "admin", "settle", "--url", s.URL()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("admin settle: %w: %s", err, output)
	}
	return nil
}

// Finish counts every file in the bucket: Settle leaves nothing to do.
func (f Flarestack) Finish(_ context.Context, s *Server, _ time.Time) (Stored, error) {
	var stored Stored
	err := eachFile(filepath.Join(s.Dir, f.BucketDir()), func(_ string, size int64) error {
		stored.Bytes += size
		stored.Objects++
		return nil
	})
	return stored, err
}
