package workload

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// Java describes pods that upload JFR as the Java SDK does. The recordings are real ones, sent
// again and again, so this source measures CPU and says nothing about stored bytes.
type Java struct {
	Pods    int
	Uploads int
}

// The recordings, and their numbers of CPU samples from the corpus's manifest.
var recordings = []struct {
	file    string
	samples int64
}{
	{"jfr/ap2.9-kafka-cpu.jfr.gz", 478},
	{"jfr/ap2.9-kafka-cpu-alloc-lock.jfr.gz", 582},
}

const (
	uploadInterval = 10 * time.Second
	formBoundary   = "flarestack-bench-boundary"
)

type javaSource struct {
	Java
	start time.Time
	forms [][]byte
}

// Source returns the uploads that end at end.
func (j Java) Source(corpus *Corpus, end time.Time) (Source, error) {
	source := &javaSource{Java: j, start: end.Add(-time.Duration(j.Uploads/j.Pods+1) * uploadInterval)}
	for _, recording := range recordings {
		data, err := os.ReadFile(filepath.Join(corpus.dir, recording.file))
		if err != nil {
			return nil, err
		}
		// Writes to memory cannot fail, and the boundary is valid.
		var form bytes.Buffer
		writer := multipart.NewWriter(&form)
		_ = writer.SetBoundary(formBoundary)
		part, _ := writer.CreateFormFile("jfr", "jfr")
		_, _ = part.Write(data)
		_ = writer.Close()
		source.forms = append(source.forms, form.Bytes())
	}
	return source, nil
}

func (s *javaSource) Len() int { return s.Uploads }

func (s *javaSource) Rows(i int) []Row {
	pod := i % s.Pods
	service := ServiceName(pod % len(recordings))
	return []Row{{
		Type:    TypeCPU,
		TimeNs:  s.start.Add(time.Duration(i/s.Pods) * uploadInterval).UnixNano(),
		Service: service,
		Pod:     fmt.Sprintf("%s-%d", service, pod),
		Total:   recordings[pod%len(recordings)].samples * cpuPeriodNs,
	}}
}

func (s *javaSource) Request(i int) (Request, error) {
	row := s.Rows(i)[0]
	from := time.Unix(0, row.TimeNs)
	query := url.Values{
		"name":       {fmt.Sprintf("%s{pod=%s}", row.Service, row.Pod)},
		"from":       {fmt.Sprint(from.Unix())},
		"until":      {fmt.Sprint(from.Add(uploadInterval).Unix())},
		"format":     {"jfr"},
		"sampleRate": {"100"},
		"spyName":    {"javaspy"},
	}
	return Request{
		Path:        "/ingest?" + query.Encode(),
		ContentType: "multipart/form-data; boundary=" + formBoundary,
		Body:        s.forms[i%s.Pods%len(recordings)],
	}, nil
}
