package server

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

const (
	remoteBucket = "profiles"
	remoteRegion = "us-east-1"
	remoteUser   = "bench"
)

// Remote stands in for S3: a MinIO of its own, behind a proxy that delays and counts each request.
type Remote struct {
	address, secret string
	minio           *process
	proxy           *http.Server
	transport       *http.Transport
	requests, reads atomic.Int64
}

// OpenRemote serves the bucket that is kept in dir.
func OpenRemote(ctx context.Context, minio, dir string, delay time.Duration) (*Remote, error) {
	if err := os.MkdirAll(filepath.Join(dir, "data", remoteBucket), 0o755); err != nil {
		return nil, err
	}
	home, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	spare, err := net.Listen("tcp", address(0))
	if err != nil {
		return nil, err
	}
	port := spare.Addr().(*net.TCPAddr).Port
	_ = spare.Close()

	r := &Remote{secret: rand.Text(), transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}
	r.minio, err = command{
		role: "minio", binary: minio, port: port, readyPath: "/minio/health/cluster",
		arguments: []string{"server", "--quiet", "--address", address(port), "data"},
		env: []string{"HOME=" + home, "MINIO_ROOT_USER=" + remoteUser, "MINIO_ROOT_PASSWORD=" + r.secret,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off"},
	}.start(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; set --minio, or run `scripts/deps install test`", err)
	}
	if err = r.minio.waitUntilReady(ctx, &http.Client{Transport: r.transport}); err == nil {
		err = r.startProxy(delay)
	}
	if err != nil {
		r.minio.stop()
		return nil, fmt.Errorf("starting MinIO: %w", err)
	}
	return r, nil
}

func (r *Remote) startProxy(delay time.Duration) error {
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return err
	}
	forward := &httputil.ReverseProxy{
		// The Host header is signed, and so it stays.
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", address(r.minio.port)
		},
		Transport: r.transport,
		// A server that stops abandons its requests. It logs any other failure itself.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	r.address = listener.Addr().String()
	r.proxy = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if request.Method == http.MethodGet || request.Method == http.MethodHead {
			r.reads.Add(1)
		}
		time.Sleep(delay)
		forward.ServeHTTP(w, request)
	})}
	go func() { _ = r.proxy.Serve(listener) }()
	return nil
}

// Reads counts the GET and HEAD requests so far.
func (r *Remote) Reads() int64 { return r.reads.Load() }

// Close ends the proxy and MinIO.
func (r *Remote) Close() {
	_ = r.proxy.Close()
	r.transport.CloseIdleConnections()
	r.minio.stop()
}

// put stores a file without the delay. It signs with version 2, which does not hash the body.
func (r *Remote) put(ctx context.Context, key, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, r.minio.url(), file)
	if err != nil {
		return err
	}
	if request.ContentLength = size; size == 0 {
		request.Body = http.NoBody
	}
	request.URL.Path = "/" + remoteBucket + "/" + key
	date := time.Now().UTC().Format(http.TimeFormat)
	signature := hmac.New(sha1.New, []byte(r.secret))
	fmt.Fprintf(signature, "PUT\n\n\n%s\n%s", date, request.URL.EscapedPath())
	request.Header.Set("Date", date)
	request.Header.Set("Authorization", "AWS "+remoteUser+":"+base64.StdEncoding.EncodeToString(signature.Sum(nil)))
	if _, _, err := exchange(&http.Client{Transport: r.transport}, request); err != nil {
		return fmt.Errorf("putting %s: %w", key, err)
	}
	return nil
}
