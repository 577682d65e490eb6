// Package server runs the systems under test and measures them from outside.
package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"flarestack/bench/workload"
)

// Product is what differs between the systems.
type Product interface {
	Name() string
	// Arguments returns the command line of a server that works in its current directory.
	Arguments(ports []int) []string
	// BucketDir is relative to that directory.
	BucketDir() string
	// IndexBytes is the size of the running server's index, without its Raft log.
	IndexBytes(ctx context.Context, s *Server) (int64, error)
	// BucketRequestsMetric names the counter of bucket requests.
	BucketRequestsMetric() string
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

	ports   []int
	process *os.Process
	exited  chan struct{}
	client  *http.Client
}

const (
	// As many ports as any product needs.
	portCount    = 4
	startTimeout = 5 * time.Minute
	stopTimeout  = time.Minute
)

// reservePorts picks free loopback ports once for a directory: Raft remembers its address.
func (s *Server) reservePorts() error {
	path := filepath.Join(s.Dir, "ports")
	s.ports = make([]int, portCount)
	if saved, err := os.ReadFile(path); err == nil {
		_, err = fmt.Sscan(string(saved), &s.ports[0], &s.ports[1], &s.ports[2], &s.ports[3])
		return err
	}
	// Below the ephemeral range, so that no outgoing connection takes one during a restart.
	for i, port := 0, 20000+os.Getpid()%1000*10; i < portCount; port++ {
		if port >= 32768 {
			return errors.New("no free port on loopback")
		}
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			_ = listener.Close()
			s.ports[i] = port
			i++
		}
	}
	return os.WriteFile(path, fmt.Appendln(nil, s.ports[0], s.ports[1], s.ports[2], s.ports[3]), 0o644)
}

func address(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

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
	log, err := os.OpenFile(filepath.Join(s.Dir, "server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(s.Binary, append(s.Arguments(s.ports), extraArguments...)...)
	command.Dir, command.Stdout, command.Stderr = s.Dir, log, log
	// A group of its own keeps Ctrl-C from the server until the requests in flight are answered.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}
	go func() {
		_ = command.Wait()
		close(exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err = s.poll(ctx, 20*time.Millisecond, func() (bool, error) {
		_, err := s.get(ctx, "/ready")
		return err == nil, nil
	})
	if err != nil {
		s.Stop()
		return fmt.Errorf("starting %s: %w", s.Name(), err)
	}
	return nil
}

// Stop ends the server, if it runs.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	s.client.CloseIdleConnections()
	_ = s.process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		_ = s.process.Kill()
		<-s.exited
	}
	s.process = nil
}

// poll calls done until it says so, fails, or the server exits.
func (s *Server) poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.exited:
			return fmt.Errorf("the server exited; see %s/server.log", s.Dir)
		case <-time.After(interval):
		}
	}
}

// StatusError is a reply other than 200.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %.300q", e.Status, e.Body) }

func exchange(client *http.Client, request *http.Request) ([]byte, *http.Response, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = &StatusError{response.StatusCode, string(body)}
	}
	return body, response, err
}

func (s *Server) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+path, nil)
	if err != nil {
		return nil, err
	}
	body, _, err := exchange(s.client, request)
	return body, err
}

// Post sends a request and returns the body of its successful reply.
func (s *Server) Post(ctx context.Context, r workload.Request) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL()+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", r.ContentType)
	if r.ContentEncoding != "" {
		request.Header.Set("Content-Encoding", r.ContentEncoding)
	}
	body, _, err := exchange(s.client, request)
	return body, err
}

// sumMetrics adds up every series of the named metrics.
func (s *Server) sumMetrics(ctx context.Context, names ...string) (float64, error) {
	text, err := s.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	var sum float64
	for lines := bufio.NewScanner(bytes.NewReader(text)); lines.Scan(); {
		line := lines.Text()
		for _, name := range names {
			if strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
				value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
				if err != nil {
					return 0, fmt.Errorf("metric %s: %w", name, err)
				}
				sum += value
			}
		}
	}
	return sum, nil
}
