package server

import (
	"context"
	"fmt"
	"os/exec"
	"time"
)

// Flarestack is `flarestack serve` on default settings.
type Flarestack struct {
	pyroscopeAPI
	deletesAtOnce
}

func (Flarestack) Name() string                 { return "flarestack" }
func (Flarestack) bucketDir() string            { return "data/bucket" }
func (Flarestack) bucketRequestsMetric() string { return "flarestack_bucket_requests_total" }

// IndexBytes asks the server, whose index is in memory.
func (Flarestack) IndexBytes(ctx context.Context, s *Server) (int64, error) {
	size, err := s.SumMetrics(ctx, "flarestack_metastore_index_bytes")
	return int64(size), err
}

func (Flarestack) commands(s *Server) ([]command, error) {
	serve := command{role: wholeRole, binary: s.Binary, port: s.ports[0], readyPath: "/ready",
		arguments: []string{"serve", "--listen", address(s.ports[0]), "--data-dir", "data"}}
	if r := s.Remote; r != nil {
		url := fmt.Sprintf("s3://%s?endpoint=http://%s&region=%s", remoteBucket, r.address, remoteRegion)
		serve.arguments = append(serve.arguments, "--bucket", url)
		serve.env = []string{"AWS_ACCESS_KEY_ID=" + remoteUser, "AWS_SECRET_ACCESS_KEY=" + r.secret, "AWS_SESSION_TOKEN="}
	}
	return []command{serve}, nil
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
func (Flarestack) Finish(_ context.Context, s *Server, _ time.Time) (Stored, error) {
	return s.wholeBucket()
}
