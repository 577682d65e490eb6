// Package server runs the systems under test and measures them from outside.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Product is what differs between the systems.
type Product interface {
	API
	Name() string
	// commands work in the server's directory. They are started in order.
	commands(s *Server) ([]command, error)
	// bucketDir is relative to that directory.
	bucketDir() string
	// bucketRequestsMetric names the counter of bucket requests.
	bucketRequestsMetric() string
	// awaitingDeletion gives a test for the keys that a settled server no longer needs.
	awaitingDeletion(ctx context.Context, s *Server) (func(key string) bool, error)
	// IndexBytes is the size of the running server's index, without its Raft log.
	IndexBytes(ctx context.Context, s *Server) (int64, error)
	// Settle returns when the server has done the compaction that it is charged for.
	Settle(ctx context.Context, s *Server) error
	// Finish does any compaction that is left, free of charge, and measures the live objects.
	Finish(ctx context.Context, s *Server, spare time.Time) (Stored, error)
}

// Stored describes the objects that a bucket has to keep.
type Stored struct {
	Bytes   int64
	Objects int
}

// Server is one product with its data directory. It can be stopped and started again.
type Server struct {
	Product
	Binary string
	Dir    string
	// Takes the place of the bucket's folder, if set.
	Remote *Remote

	ports              []int
	processes          []*process
	client, grpcClient *http.Client
}

const (
	// As many ports as any product needs.
	portCount = 6
	portsFile = "ports"
	// The role of a process that is the whole product.
	wholeRole = "server"
)

// reservePorts picks free loopback ports once for a directory: Raft remembers its address.
func (s *Server) reservePorts() error {
	path := filepath.Join(s.Dir, portsFile)
	saved, _ := os.ReadFile(path)
	s.ports = nil
	for _, word := range strings.Fields(string(saved)) {
		port, err := strconv.Atoi(word)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		s.ports = append(s.ports, port)
	}
	// Below the ephemeral range, so that no outgoing connection takes one during a restart.
	for port := 20000 + os.Getpid()%1000*10; len(s.ports) < portCount; port++ {
		if port >= 32768 {
			return errors.New("no free port on loopback")
		}
		if slices.Contains(s.ports, port) {
			continue
		}
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			_ = listener.Close()
			s.ports = append(s.ports, port)
			saved = fmt.Appendln(saved, port)
		}
	}
	return os.WriteFile(path, saved, 0o644)
}

// URL is where the server's API is.
func (s *Server) URL() string { return "http://" + address(s.ports[0]) }

// Start runs the server and waits until it is ready.
func (s *Server) Start(ctx context.Context, extraArguments ...string) error {
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	if err := s.reservePorts(); err != nil {
		return err
	}
	commands, err := s.commands(s)
	if err != nil {
		return err
	}
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}
	s.grpcClient = newGRPCClient()
	for _, c := range commands {
		c.arguments = append(c.arguments, extraArguments...)
		p, err := c.start(s.Dir)
		if err == nil {
			s.processes = append(s.processes, p)
			err = p.waitUntilReady(ctx, s.client)
		}
		if err != nil {
			s.Stop()
			return fmt.Errorf("starting %s: %w", s.Name(), err)
		}
	}
	return nil
}

// Stop ends the server, if it runs.
func (s *Server) Stop() {
	for _, p := range slices.Backward(s.processes) {
		s.client.CloseIdleConnections()
		s.grpcClient.CloseIdleConnections()
		p.stop()
	}
	s.processes = nil
}
