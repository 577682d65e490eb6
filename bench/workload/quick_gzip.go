package workload

/*
#cgo LDFLAGS: -lisal
#include <isa-l/igzip_lib.h>

static uint32_t quick_gzip(uint8_t *in, uint32_t size, uint8_t *out, uint32_t room) {
	static _Thread_local struct isal_zstream stream;
	static _Thread_local uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
	isal_deflate_stateless_init(&stream);
	stream.gzip_flag = IGZIP_GZIP;
	stream.level = 1;
	stream.level_buf = tables;
	stream.level_buf_size = sizeof tables;
	stream.next_in = in;
	stream.avail_in = size;
	stream.next_out = out;
	stream.avail_out = room;
	return isal_deflate_stateless(&stream) == COMP_OK ? stream.total_out : 0;
}
*/
import "C"

import "runtime"

// Every call in progress takes a thread, so there are no more of them than cores.
var quickTurns = make(chan struct{}, runtime.NumCPU())

// compressQuickly gzips with ISA-L. raw must not be empty.
func compressQuickly(raw []byte) []byte {
	quickTurns <- struct{}{}
	defer func() { <-quickTurns }()
	out := make([]byte, len(raw)/2+1)
	size := C.quick_gzip((*C.uint8_t)(&raw[0]), C.uint32_t(len(raw)), (*C.uint8_t)(&out[0]), C.uint32_t(len(out)))
	if size == 0 {
		return compress(raw)
	}
	return out[:size]
}
