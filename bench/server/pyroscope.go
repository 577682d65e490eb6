package server

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"flarestack/bench/wire"
	"flarestack/bench/workload"
)

// Pyroscope is Pyroscope 2 as one process with v2 storage, its limits lifted, on loopback, and
// with everything that reports on itself switched off.
type Pyroscope struct {
	pyroscopeAPI
	// Finish drives the data to this compaction level; 3 is the last.
	Level int64
}

func (Pyroscope) Name() string                 { return "pyroscope" }
func (Pyroscope) bucketDir() string            { return "data/v2/shared" }
func (Pyroscope) bucketRequestsMetric() string { return "objstore_bucket_operations_total" }

func (Pyroscope) IndexBytes(_ context.Context, s *Server) (int64, error) {
	return s.allocatedBytes("data/v2/metastore/data/*.boltdb")
}

const pyroscopeFlags = `
	-architecture.storage=v2 -log.level=warn -compaction-worker.temp-dir=.
	-segment-writer.min-ready-duration=0 -metastore.min-ready-duration=0

	-usage-stats.enabled=false -tracing.enabled=false -symbolizer.debuginfod-url=
	-self-profiling.disable-push=true
	-self-profiling.block-profile-rate=0 -self-profiling.mutex-profile-fraction=0

	-server.http-listen-address=127.0.0.1 -server.http-listen-port=%[1]d
	-server.grpc-listen-address=127.0.0.1 -server.grpc-listen-port=%[2]d
	-metastore.address=127.0.0.1:%[2]d -query-backend.address=127.0.0.1:%[2]d
	-metastore.raft.bind-address=127.0.0.1:%[3]d -metastore.raft.advertise-address=127.0.0.1:%[3]d
	-metastore.raft.server-id=127.0.0.1:%[3]d
	-memberlist.bind-addr=127.0.0.1 -memberlist.bind-port=%[4]d
	-memberlist.advertise-addr=127.0.0.1 -memberlist.advertise-port=%[4]d
	-distributor.ring.instance-addr=127.0.0.1 -overrides-exporter.ring.instance-addr=127.0.0.1
	-query-frontend.instance-addr=127.0.0.1 -segment-writer.lifecycler.addr=127.0.0.1

	-retention-period=0 -validation.reject-older-than=0 -validation.reject-newer-than=0
	-distributor.ingestion-rate-limit-mb=100000 -distributor.ingestion-burst-size-mb=100000
	-validation.max-profile-size-bytes=0 -validation.max-profile-stacktrace-samples=0
	-querier.max-query-length=0 -querier.max-query-lookback=0
	-server.http-write-timeout=30m -query-backend.client-timeout=30m
	-write-path.segment-writer-timeout=5m -segment-writer.upload-timeout=5m
	-metastore.compaction-job-lease-duration=2m

	-adaptive-placement.max-dataset-shards=1`

const pyroscopeRemoteFlags = `
	-storage.backend=s3 -storage.s3.insecure=true -storage.s3.bucket-lookup-type=path-style
	-storage.s3.endpoint=%s -storage.s3.region=%s -storage.s3.bucket-name=%s
	-storage.s3.access-key-id=%s -storage.s3.secret-access-key=%s`

// commands keeps each service in one shard. Otherwise a load that runs faster than real time
// would make Pyroscope spread a service, and store its symbols several times.
func (Pyroscope) commands(s *Server) ([]command, error) {
	flags := fmt.Sprintf(pyroscopeFlags, s.ports[0], s.ports[1], s.ports[2], s.ports[3])
	if r := s.Remote; r != nil {
		flags += fmt.Sprintf(pyroscopeRemoteFlags, r.address, remoteRegion, remoteBucket, remoteUser, r.secret)
	}
	return []command{{role: wholeRole, binary: s.Binary, arguments: strings.Fields(flags), port: s.ports[0], readyPath: "/ready"}}, nil
}

// Settle waits until no compaction job has been queued or running for longer than a worker's
// interval between polls.
func (Pyroscope) Settle(ctx context.Context, s *Server) error {
	return waitForJobs(ctx, s, 7*time.Second)
}

func waitForJobs(ctx context.Context, s *Server, quiet time.Duration) error {
	lastBusy := time.Now()
	return s.processes[0].poll(ctx, quiet/3, func() (bool, error) {
		jobs, err := s.SumMetrics(ctx, "pyroscope_metastore_compaction_scheduler_queue_jobs",
			"pyroscope_compaction_worker_jobs_in_progress")
		if jobs > 0 {
			lastBusy = time.Now()
		}
		return time.Since(lastBusy) > quiet, err
	})
}

const (
	fillerPrefix = "filler-"
	// Enough names that one of them falls in each of the four shards.
	fillerNames = 48
	// So many segments make one block of level 1.
	fillerRounds = 20
	// How often every name is sent, to find out which shard each falls in.
	maxBlindRounds = 50
)

// Finish completes compaction. Pyroscope merges when enough blocks have arrived (20, then 10, then
// 10), so once a load stops its last blocks would wait for ever. One-sample profiles of other
// services, stamped from spare on, push them through. Their bytes are not counted, nor are those
// of replaced objects that await deletion.
func (p Pyroscope) Finish(ctx context.Context, s *Server, spare time.Time) (Stored, error) {
	if p.Level == 0 {
		blocks, err := listBlocks(ctx, s)
		return liveSize(blocks), err
	}
	s.Stop()
	if err := s.Start(ctx, "-segment-writer.segment-duration=10ms", "-compaction-worker.job-poll-interval=200ms"); err != nil {
		return Stored{}, err
	}
	fill := func(services []string) error {
		results := make(chan error)
		spare = spare.Add(time.Millisecond)
		for _, service := range services {
			go func() {
				_, err := s.Post(ctx, workload.Filler(service, spare.UnixNano()))
				results <- err
			}()
		}
		var err error
		for range services {
			err = errors.Join(err, <-results)
		}
		return err
	}
	var services []string
	for i := range fillerNames {
		services = append(services, fmt.Sprint(fillerPrefix, i))
	}
	for blind := 0; blind < maxBlindRounds; {
		blocks, err := listBlocks(ctx, s)
		if err != nil {
			return Stored{}, err
		}
		needed, known := p.fillersNeeded(blocks)
		rounds := fillerRounds
		if !known {
			// Just after a start, Pyroscope acknowledges pushes that it indexes only later.
			blind, needed, rounds = blind+1, services, 1
		} else if len(needed) == 0 {
			return liveSize(blocks), nil
		}
		for range rounds {
			if err := fill(needed); err != nil {
				return Stored{}, err
			}
		}
		if err := waitForJobs(ctx, s, 100*time.Millisecond); err != nil {
			return Stored{}, err
		}
	}
	return Stored{}, errors.New("no filler service fell in one of the shards")
}

// fillersNeeded names a filler service for each shard whose data is below the wanted level, if
// each of those has one.
func (p Pyroscope) fillersNeeded(blocks []block) (needed []string, known bool) {
	fillers, behind := map[int64]string{}, map[int64]bool{}
	for _, b := range blocks {
		if b.filler != "" {
			fillers[b.shard] = b.filler
		}
		if b.hasWorkload && b.level < p.Level {
			behind[b.shard] = true
		}
	}
	for shard := range behind {
		if fillers[shard] == "" {
			return nil, false
		}
		needed = append(needed, fillers[shard])
	}
	return needed, true
}

func liveSize(blocks []block) Stored {
	var stored Stored
	for _, b := range blocks {
		if b.hasWorkload {
			stored.Bytes += b.bytesWithoutFiller
			stored.Objects++
		}
	}
	return stored
}

// awaitingDeletion starts the server to ask it. Replaced objects stay for a quarter of an hour.
func (Pyroscope) awaitingDeletion(ctx context.Context, s *Server) (func(string) bool, error) {
	if err := s.Start(ctx, "-compaction-worker.job-poll-interval=200ms"); err != nil {
		return nil, err
	}
	defer s.Stop()
	if err := waitForJobs(ctx, s, time.Second); err != nil {
		return nil, err
	}
	blocks, err := listBlocks(ctx, s)
	live := map[string]bool{}
	for _, b := range blocks {
		live[b.id] = true
	}
	return func(key string) bool { return path.Base(key) == "block.bin" && !live[path.Base(path.Dir(key))] }, err
}

type block struct {
	id                 string
	shard, level       int64
	bytesWithoutFiller int64
	hasWorkload        bool
	filler             string // One of the filler services in it, if any.
}

// listBlocks asks the metastore for its live blocks.
func listBlocks(ctx context.Context, s *Server) ([]block, error) {
	query := wire.Message{}.Text(1, "anonymous").Int(2, 1).Int(3, time.Now().Add(time.Hour).UnixMilli()).Text(4, "{}")
	reply, err := s.callGRPC(ctx, s.ports[1], "/metastore.v1.MetadataQueryService/QueryMetadata", query)
	if err != nil {
		return nil, err
	}
	var decoder wire.Decoder
	var blocks []block
	for _, encoded := range decoder.Parse(reply).All(1) {
		meta := decoder.Parse(encoded)
		names := meta.All(11)
		b := block{id: string(meta.Bytes(2)), shard: meta.Int(4), level: meta.Int(5), bytesWithoutFiller: meta.Int(9)}
		for _, encodedDataset := range meta.All(10) {
			dataset := decoder.Parse(encodedDataset)
			if dataset.Int(2) >= int64(len(names)) {
				return nil, errors.New("a dataset's name is outside its block's strings")
			}
			// The nameless dataset is the block's own index.
			if name := string(names[dataset.Int(2)]); strings.HasPrefix(name, fillerPrefix) {
				b.filler = name
				b.bytesWithoutFiller -= dataset.Int(6)
			} else if name != "" {
				b.hasWorkload = true
			}
		}
		blocks = append(blocks, b)
	}
	return blocks, decoder.Err
}
