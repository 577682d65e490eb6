package server

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"

	"flarestack/bench/workload"
)

// Roles is Flarestack as six processes on one folder, so that each has accounts of its own. Their
// executables lie beside the server's.
type Roles struct{ Flarestack }

// RoleNames is in the order of their ports.
var RoleNames = []string{"query-frontend", "distributor", "segment-writer", "metastore", "compaction-worker", "query-backend"}

const (
	frontend = iota
	distributor
	writer
	metastore
	worker
	backend
)

func (r Roles) commands(s *Server) ([]command, error) {
	folder, err := filepath.Abs(filepath.Join(s.Dir, r.bucketDir()))
	at := func(role int) string { return address(s.ports[role]) }
	role := func(role int, flags ...string) command {
		name := RoleNames[role]
		return command{role: name, binary: s.Binary + "-" + name, port: s.ports[role], readyPath: "/ready",
			arguments: append(flags, "--listen="+at(role))}
	}
	bucket, index := "--bucket=file://"+folder, "--metastore="+at(metastore)
	return []command{
		role(metastore, bucket, "--data-dir=data"),
		// The interval that a writer has on S3, where a fleet that needs separate roles is stored.
		role(writer, bucket, index, "--flush-interval=250ms"),
		role(worker, bucket, index),
		role(backend, bucket, index),
		role(distributor, index, "--segment-writers="+at(writer)),
		role(frontend, index, "--query-backends="+at(backend)),
	}, err
}

func (Roles) Push(ctx context.Context, s *Server, r workload.Request) error {
	_, err := s.postTo(ctx, s.ports[distributor], r)
	return err
}

// Work counts what the roles have done since they started.
type Work struct{ Segments, Datasets, SegmentBytes, Jobs, BlockBytes, LogEntries float64 }

// Work reads the running processes' counters.
func (Roles) Work(ctx context.Context, s *Server) (work Work, err error) {
	for name, value := range map[string]*float64{
		"flarestack_segment_writer_flushes_total":  &work.Segments,
		"flarestack_segment_writer_datasets_total": &work.Datasets,
		"flarestack_segment_writer_bytes_total":    &work.SegmentBytes,
		"flarestack_compaction_jobs_total":         &work.Jobs,
		"flarestack_compaction_output_bytes_total": &work.BlockBytes,
	} {
		if *value, err = s.SumMetrics(ctx, name); err != nil {
			return work, err
		}
	}
	reply, err := s.Post(ctx, workload.Request{
		Path: "/flarestack.v1.OperationsService/GetClusterStatus", ContentType: "application/json", Body: []byte("{}"),
	})
	if err != nil {
		return work, err
	}
	var status struct {
		Replicas []struct {
			AppliedIndex float64 `json:",string"`
		}
	}
	if err := json.Unmarshal(reply, &status); err != nil || len(status.Replicas) != 1 {
		return work, errors.Join(errors.New("the cluster's status does not list one replica"), err)
	}
	work.LogEntries = status.Replicas[0].AppliedIndex
	return work, nil
}
