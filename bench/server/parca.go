package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"flarestack/bench/wire"
	"flarestack/bench/workload"
)

// Parca is Parca's server with its own column store, kept in a folder. It is on loopback, and asks
// nobody for symbols.
type Parca struct{ deletesAtOnce }

func (Parca) Name() string                 { return "parca" }
func (Parca) bucketDir() string            { return "data/bucket" }
func (Parca) bucketRequestsMetric() string { return "objstore_bucket_operations_total" }

// IndexBytes is nothing: Parca lists its bucket.
func (Parca) IndexBytes(context.Context, *Server) (int64, error) { return 0, nil }

const parcaFlags = `
	--config-path=parca.yaml --log-level=warn --enable-persistence --storage-path=data/storage
	--http-address=%s --http-read-timeout=30m --http-write-timeout=30m
	--debuginfod-upstream-servers= --debuginfo-cache-dir=. --profile-share-server=%s`

func (p Parca) commands(s *Server) ([]command, error) {
	config := fmt.Appendf(nil, "object_storage: {bucket: {type: FILESYSTEM, config: {directory: %s}}}\n", p.bucketDir())
	// Nothing listens on the second port.
	flags := fmt.Sprintf(parcaFlags, address(s.ports[0]), address(s.ports[1]))
	server := command{role: wholeRole, binary: s.Binary, arguments: strings.Fields(flags), port: s.ports[0], readyPath: "/metrics"}
	return []command{server}, os.WriteFile(filepath.Join(s.Dir, "parca.yaml"), config, 0o644)
}

// Settle waits until Parca has written its full blocks, which it never merges. If it is stopped
// sooner, it may leave them cut short, and then fails every query.
func (Parca) Settle(ctx context.Context, s *Server) error {
	return s.processes[0].poll(ctx, time.Second, func() (bool, error) {
		full, fullErr := s.SumMetrics(ctx, "frostdb_table_blocks_rotated_total")
		written, writtenErr := s.SumMetrics(ctx, "frostdb_table_blocks_persisted_total")
		return written >= full, errors.Join(fullErr, writtenErr)
	})
}

// Finish restarts Parca, which writes the block that it has in memory as it stops.
func (Parca) Finish(ctx context.Context, s *Server, _ time.Time) (Stored, error) {
	s.Stop()
	stored, err := s.wholeBucket()
	return stored, errors.Join(err, s.Start(ctx))
}

// Push sends the labels and profiles of a request for Pyroscope's Push as Parca's scraper would.
func (Parca) Push(ctx context.Context, s *Server, r workload.Request) error {
	var decoder wire.Decoder
	var request wire.Message
	for _, encoded := range decoder.Parse(r.Body).All(1) {
		series := decoder.Parse(encoded)
		var labels wire.Message
		for _, label := range series.All(1) {
			labels = labels.Bytes(1, label)
		}
		raw := wire.Message{}.Bytes(1, labels)
		for _, sample := range series.All(2) {
			raw = raw.Bytes(2, wire.Message{}.Bytes(1, decoder.Parse(sample).Bytes(1)))
		}
		request = request.Bytes(2, raw)
	}
	if decoder.Err != nil {
		return decoder.Err
	}
	_, err := s.callGRPC(ctx, s.ports[0], "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw", request)
	return err
}

// FlameGraph is the request of Parca's UI in a window 2,000 pixels wide.
func (Parca) FlameGraph(ctx context.Context, s *Server, profileType, selector string, from, to time.Time) ([]byte, error) {
	const modeMerge, reportArrowFlameGraph, percentOfOnePixel, notFound = 2, 5, 0.05, "5"
	timestamp := func(t time.Time) wire.Message { return wire.Message{}.Int(1, t.Unix()).Int(2, int64(t.Nanosecond())) }
	// Every profile of the workload has a duration, which makes its type a delta.
	merge := wire.Message{}.Text(1, profileType+":delta"+selector).Bytes(2, timestamp(from)).Bytes(3, timestamp(to))
	request := wire.Message{}.Int(1, modeMerge).Bytes(3, merge).Int(5, reportArrowFlameGraph).
		Fixed32(7, math.Float32bits(percentOfOnePixel)).Bytes(8, wire.Message{}.Text(1, "function_name"))
	reply, err := s.callGRPC(ctx, s.ports[0], "/parca.query.v1alpha1.QueryService/Query", request)
	if failure := (*grpcError)(nil); errors.As(err, &failure) && failure.status == notFound {
		return nil, nil
	}
	return reply, err
}

func (Parca) Total(reply []byte) (int64, error) {
	var decoder wire.Decoder
	total := decoder.Parse(reply).Int(9)
	return total, decoder.Err
}
