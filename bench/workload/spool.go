package workload

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

const (
	chunkRequests = 256
	// Senders ask for nearly consecutive requests, so the last few chunks are enough.
	cachedChunks = 3
)

// spool serves a source's requests from files, so that generating them is paid for once and does
// not compete with the server being measured.
type spool struct {
	Source
	dir    string
	mutex  sync.Mutex
	chunks map[int][]Request
}

// Spool writes those of the source's requests that dir lacks, and returns a source that reads them.
func Spool(ctx context.Context, source Source, dir string, progress func(done int)) (Source, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	s := &spool{Source: source, dir: dir, chunks: map[int][]Request{}}
	for first := 0; first < source.Len() && ctx.Err() == nil; first += chunkRequests {
		if _, err := os.Stat(s.path(first / chunkRequests)); err == nil {
			continue
		}
		progress(first)
		if err := s.write(first); err != nil {
			return nil, err
		}
	}
	return s, ctx.Err()
}

func (s *spool) path(chunk int) string { return filepath.Join(s.dir, fmt.Sprintf("%06d", chunk)) }

func (s *spool) write(first int) (err error) {
	requests := make([]Request, min(chunkRequests, s.Len()-first))
	for i := range requests {
		if requests[i], err = s.Source.Request(first + i); err != nil {
			return err
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(requests); err != nil {
		return err
	}
	path := s.path(first / chunkRequests)
	if err := os.WriteFile(path+".new", encoded.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (s *spool) Request(i int) (Request, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	chunk := i / chunkRequests
	if s.chunks[chunk] == nil {
		file, err := os.Open(s.path(chunk))
		if err != nil {
			return Request{}, err
		}
		defer file.Close()
		var requests []Request
		if err := gob.NewDecoder(file).Decode(&requests); err != nil {
			return Request{}, fmt.Errorf("%s: %w; delete it", file.Name(), err)
		}
		s.chunks[chunk] = requests
		delete(s.chunks, chunk-cachedChunks)
	}
	return s.chunks[chunk][i%chunkRequests], nil
}
