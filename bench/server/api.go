package server

import (
	"context"
	"time"

	"flarestack/bench/wire"
	"flarestack/bench/workload"
)

// API is how a product takes profiles and gives flame graphs.
type API interface {
	Push(ctx context.Context, s *Server, r workload.Request) error
	// FlameGraph asks what the product's usual client asks, and returns the reply.
	FlameGraph(ctx context.Context, s *Server, profileType, selector string, from, to time.Time) ([]byte, error)
	// Total reads that reply.
	Total(reply []byte) (int64, error)
}

// pyroscopeAPI is Flarestack's too.
type pyroscopeAPI struct{}

func (pyroscopeAPI) Push(ctx context.Context, s *Server, r workload.Request) error {
	_, err := s.Post(ctx, r)
	return err
}

// FlameGraph is Grafana's request, with the default limit on nodes.
func (pyroscopeAPI) FlameGraph(ctx context.Context, s *Server, profileType, selector string, from, to time.Time) ([]byte, error) {
	return s.Post(ctx, workload.Request{
		Path:        "/querier.v1.QuerierService/SelectMergeStacktraces",
		ContentType: "application/proto",
		Body:        wire.Message{}.Text(1, profileType).Text(2, selector).Int(3, from.UnixMilli()).Int(4, to.UnixMilli()),
	})
}

func (pyroscopeAPI) Total(reply []byte) (int64, error) {
	var decoder wire.Decoder
	total := decoder.Parse(decoder.Parse(reply).Bytes(1)).Int(3)
	return total, decoder.Err
}
