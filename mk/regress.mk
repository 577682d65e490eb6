# The real service that regressions are found in, and their benchmarks. docs/performance.md has the
# method and the figures.

GO_STORE := build/clients/go-store
REGRESS_BENCH := build/bench/regress

$(GO_STORE): $(wildcard tests/clients/go/store/*.go tests/clients/go/go.*)
	$(call say,GO,$@)
	$(Q)go build -C tests/clients/go -buildvcs=false -o $(abspath $@) ./store

.PHONY: test-regressions-real

test-regressions-real: $(GO_STORE) build/bin/flarestack ## Find a slower release of a real Go service
	@scripts/deps install test
	@$(TEST_ENV) BIN=$(BIN) $(PYTEST) -q -rP --show-capture=stdout tests/e2e/long/test_regressions_real.py

$(REGRESS_BENCH): $(patsubst %.c,build/release/%.o,$(wildcard bench/regress/*.c)) \
                  $(call archives,release,services/query-frontend $(COMMON))
	$(call link,release)

.PHONY: bench-regressions bench-regressions-curve bench-regressions-noise bench-regressions-cost

bench-regressions: $(REGRESS_BENCH) build/bin/flarestack ## Find seeded regressions through real ingest
	bench/regress/with-server build/bin/flarestack $(REGRESS_BENCH) $(BENCH_ARGS)

bench-regressions-curve: $(REGRESS_BENCH) ## The size that can be found, against the amount of data
	$(REGRESS_BENCH) --curve $(BENCH_ARGS)

bench-regressions-noise: $(GO_STORE) ## Measure how a real service varies between pods and windows
	bench/regress/fit_noise.py $(GO_STORE)

bench-regressions-cost: build/bin/flarestack ## The CPU of the background pass, against that of ingest
	@scripts/deps install bench
	go run -C bench ./passcost --corpus $(abspath $(CORPUS)) --flarestack $(abspath $<) $(BENCH_ARGS)
