/* labels.h: from what the BPF program copied to a sample's labels and span. No I/O. */
#pragma once

#include "bpf-agent/runtimes/go/capture.h"
#include "common/profile/labels.h"

struct go_labels {
    struct label items[GO_MAX_LABELS]; /* By name. They borrow the payload. */
    size_t count;
    uint8_t trace_id[16]; /* Zeros if there is none, as is the next. */
    uint8_t span_id[8];
};

/* A label whose name did not fit is left out, and a value is cut between two characters. */
void go_labels_read(struct bytes payload, struct go_labels *out);
