package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"flarestack/bench/workload"
)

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

func get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	body, _, err := exchange(client, request)
	return body, err
}

func (s *Server) postTo(ctx context.Context, port int, r workload.Request) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address(port)+r.Path, bytes.NewReader(r.Body))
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

// Post sends a request and returns the body of its successful reply.
func (s *Server) Post(ctx context.Context, r workload.Request) ([]byte, error) {
	return s.postTo(ctx, s.ports[0], r)
}

// grpcError is a status other than OK.
type grpcError struct{ method, status, message string }

func (e *grpcError) Error() string {
	return fmt.Sprintf("%s failed with status %s: %.300s", e.method, e.status, e.message)
}

func newGRPCClient() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: transport}
}

func (s *Server) callGRPC(ctx context.Context, port int, method string, message []byte) ([]byte, error) {
	const prefixBytes = 5
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address(port)+method, bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	body, response, err := exchange(s.grpcClient, request)
	if err != nil {
		return nil, err
	}
	// A failure may come in the head alone.
	field := func(name string) string { return response.Header.Get(name) + response.Trailer.Get(name) }
	if field("Grpc-Status") != "0" || len(body) < prefixBytes {
		return nil, &grpcError{method, field("Grpc-Status"), field("Grpc-Message")}
	}
	return body[prefixBytes:], nil
}

// SumMetrics adds up every series of the named metrics, over all the server's processes.
func (s *Server) SumMetrics(ctx context.Context, names ...string) (float64, error) {
	var sum float64
	for _, p := range s.processes {
		text, err := get(ctx, s.client, p.url()+"/metrics")
		if err != nil {
			return 0, err
		}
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
	}
	return sum, nil
}
