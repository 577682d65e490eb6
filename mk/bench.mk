# The benchmark. docs/performance.md has the method and the figures. It needs Go 1.24 or later.

SIZE ?= full
BENCH_DIR ?= build/bench/$(SIZE)
BENCH_PROGRAMS := build/bin/flarestack $(SERVICES:%=build/bin/flarestack-%)
BENCH := build/bench/bench --corpus $(CORPUS) --flarestack build/bin/flarestack

build/bench/bench: bench/go.mod $(call files_under,bench,*.go)
	go build -C bench -o $(abspath $@) .

.PHONY: bench bench-fleet test-bench

bench: build/bench/bench $(BENCH_PROGRAMS) ## Measure, beside PYROSCOPE=<binary> and PARCA=<binary> if given; SIZE=quick is short
	$(BENCH) --size $(SIZE) --dir $(BENCH_DIR) $(if $(PYROSCOPE),--pyroscope $(PYROSCOPE)) \
	    $(if $(PARCA),--parca $(PARCA)) $(BENCH_ARGS)

test-bench: build/bench/bench $(BENCH_PROGRAMS) ## Test the benchmark itself
	go vet -C bench ./...
	CORPUS=$(abspath $(CORPUS)) FLARESTACK=$(abspath build/bin/flarestack) go test -C bench -count=1 ./...

build/bench/fleet: $(patsubst %.c,build/release/%.o,$(wildcard bench/fleet/*.c) tests/unit/support/index_rig.c) \
                   $(call archives,release,services/metastore $(COMMON))
	$(call link,release)

bench-fleet: build/bench/fleet ## Time the metastore's index and planner under 100,000 profiled cores
	$< $(BENCH_ARGS)
