# The benchmark. docs/performance.md has the method and the figures. It needs Go 1.24 or later.

SIZE ?= full
BENCH_DIR ?= build/bench/$(SIZE)
BENCH := build/bench/bench --corpus $(CORPUS) --flarestack build/bin/flarestack

build/bench/bench: bench/go.mod $(call files_under,bench,*.go)
	go build -C bench -o $(abspath $@) .

.PHONY: bench test-bench

bench: build/bench/bench build/bin/flarestack ## Measure, beside PYROSCOPE=<binary> if given; SIZE=quick is short
	$(BENCH) --size $(SIZE) --dir $(BENCH_DIR) $(if $(PYROSCOPE),--pyroscope $(PYROSCOPE)) $(BENCH_ARGS)

test-bench: build/bench/bench build/bin/flarestack ## Test the benchmark itself
	go vet -C bench ./...
	CORPUS=$(abspath $(CORPUS)) FLARESTACK=$(abspath build/bin/flarestack) go test -C bench -count=1 ./...
