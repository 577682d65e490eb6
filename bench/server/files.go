package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func eachFile(root string, visit func(path string, size int64) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(path, info.Size())
	})
}

// eachObject visits the files of the bucket's folder. With a remote bucket there are none.
func (s *Server) eachObject(visit func(path string, size int64) error) error {
	if s.Remote != nil {
		return nil
	}
	return eachFile(filepath.Join(s.Dir, s.bucketDir()), visit)
}

func (s *Server) wholeBucket() (stored Stored, err error) {
	err = s.eachObject(func(_ string, size int64) error {
		stored.Bytes += size
		stored.Objects++
		return nil
	})
	return stored, err
}

// deletesAtOnce is part of a product whose settled bucket holds nothing dead.
type deletesAtOnce struct{}

func (deletesAtOnce) awaitingDeletion(context.Context, *Server) (func(string) bool, error) {
	return func(string) bool { return false }, nil
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// CopyFrom gives a server that has no data the index and the objects of one that has settled, and
// whose bucket is a folder. Both are stopped.
func (s *Server) CopyFrom(ctx context.Context, origin *Server) error {
	dead, err := origin.awaitingDeletion(ctx, origin)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	if err := copyFile(filepath.Join(origin.Dir, portsFile), filepath.Join(s.Dir, portsFile)); err != nil {
		return err
	}
	return eachFile(filepath.Join(origin.Dir, "data"), func(path string, size int64) error {
		name, err := filepath.Rel(origin.Dir, path)
		key, isObject := strings.CutPrefix(name, s.bucketDir()+"/")
		if err != nil || isObject && dead(key) {
			return err
		}
		if isObject && s.Remote != nil {
			return s.Remote.put(ctx, key, path, size)
		}
		to := filepath.Join(s.Dir, name)
		if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
			return err
		}
		return copyFile(path, to)
	})
}

// allocatedBytes adds up the server's files that match a glob.
func (s *Server) allocatedBytes(glob string) (int64, error) {
	paths, err := filepath.Glob(filepath.Join(s.Dir, glob))
	if err != nil || len(paths) == 0 {
		return 0, fmt.Errorf("%s has no %s", s.Dir, glob)
	}
	var total int64
	for _, path := range paths {
		var status syscall.Stat_t
		if err := syscall.Stat(path, &status); err != nil {
			return 0, err
		}
		// The file may have been grown ahead of need.
		total += min(status.Size, status.Blocks*512)
	}
	return total, nil
}

// EvictBucket drops the stopped server's objects from the page cache.
func (s *Server) EvictBucket() error {
	const posixFadviseDontNeed = 4
	return s.eachObject(func(path string, _ int64) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		// Dirty pages would stay.
		if err := file.Sync(); err != nil {
			return err
		}
		if _, _, errno := syscall.Syscall6(syscall.SYS_FADVISE64, file.Fd(), 0, 0, posixFadviseDontNeed, 0, 0); errno != 0 {
			return fmt.Errorf("evicting %s: %w", path, errno)
		}
		return nil
	})
}
