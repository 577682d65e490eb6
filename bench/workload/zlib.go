package workload

/*
#cgo LDFLAGS: -lz
#include <time.h>
#include <zlib.h>

static double thread_seconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

// Returns the CPU time, or -1 unless the input is one whole gzip member that fits.
static double time_inflate(unsigned char *in, unsigned size, unsigned char *out, unsigned room) {
	z_stream stream = {.next_in = in, .avail_in = size, .next_out = out, .avail_out = room};
	double start = thread_seconds();
	if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
		return -1;
	int status = inflate(&stream, Z_FINISH);
	inflateEnd(&stream);
	return status == Z_STREAM_END && stream.avail_in == 0 ? thread_seconds() - start : -1;
}
*/
import "C"

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"mime/multipart"
	"strings"

	"flarestack/bench/wire"
)

// ZlibVersion is that of the C library.
func ZlibVersion() string { return C.GoString(C.zlibVersion()) }

// gzipped returns the compressed profile, or export, that the request carries.
func (r Request) gzipped() ([]byte, error) {
	switch {
	case r.ContentEncoding == "gzip":
		return r.Body, nil
	case strings.HasPrefix(r.ContentType, "multipart/"):
		part, err := multipart.NewReader(bytes.NewReader(r.Body), formBoundary).NextPart()
		if err != nil {
			return nil, err
		}
		return io.ReadAll(part)
	}
	var decoder wire.Decoder
	profile := decoder.Parse(decoder.Parse(decoder.Parse(r.Body).Bytes(1)).Bytes(2)).Bytes(1)
	return profile, decoder.Err
}

// Inflater times zlib at its best: one call, into memory that it has used before.
type Inflater struct{ out []byte }

// Seconds is the CPU time that zlib needs to inflate and check what the request carries.
func (z *Inflater) Seconds(r Request) (float64, error) {
	in, err := r.gzipped()
	if err != nil || len(in) < 4 {
		return 0, errors.Join(errors.New("the request carries no gzip"), err)
	}
	// A member ends with its inflated size. Spare room keeps zlib in its fast loop.
	if room := int(binary.LittleEndian.Uint32(in[len(in)-4:])) + 1024; room > len(z.out) {
		z.out = bytes.Repeat([]byte{1}, room)
	}
	seconds := C.time_inflate((*C.uchar)(&in[0]), C.uint(len(in)), (*C.uchar)(&z.out[0]), C.uint(len(z.out)))
	if seconds < 0 {
		return 0, errors.New("zlib cannot inflate the request")
	}
	return float64(seconds), nil
}
