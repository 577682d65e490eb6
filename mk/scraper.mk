# The scraper's tests and benchmark. docs/scraper.md says what they show.

GO_PPROF := build/clients/go-pprof
SCRAPER_TESTED = $(BIN)/flarestack $(BIN)/flarestack-scraper $(GO_PPROF)
SCRAPER_PYTEST = $(TEST_ENV) BIN=$(BIN) $(PYTEST) -q $(if $(K),-k '$(K)') $(PYTEST_FLAGS)

$(GO_PPROF): $(wildcard tests/clients/go-pprof/*)
	$(call say,GO,$@)
	$(Q)go build -C tests/clients/go-pprof -buildvcs=false -o $(abspath $@) .

build/clients/fgprof: $(wildcard tests/clients/fgprof/*)
	$(call say,GO,$@)
	$(Q)go build -C tests/clients/fgprof -buildvcs=false -o $(abspath $@) .

build/clients/node-pprof/main.cjs: $(wildcard tests/clients/node-pprof/*)
	$(call say,NPM,$@)
	$(Q)mkdir -p $(@D) && cp $^ $(@D) && npm install --prefix $(@D) --silent --no-audit --no-fund

build/clients/python-pprof/installed: tests/clients/python-pprof/requirements.txt
	$(call say,PIP,$@)
	$(Q)python3 -m venv $(@D) && $(@D)/bin/pip install -q -r $< && touch $@

build/clients/rust-pprof/target/debug/rust-pprof: $(wildcard tests/clients/rust-pprof/*)
	$(call say,CARGO,$@)
	$(Q)mkdir -p build/clients/rust-pprof && cp $^ build/clients/rust-pprof && \
	    cd build/clients/rust-pprof && cargo build -q --target-dir target

# Debian's Rust is too old to be asked for. Without cargo, that test is skipped.
OTHER_RUNTIMES = $(addprefix build/clients/,fgprof node-pprof/main.cjs python-pprof/installed) \
                 $(if $(shell command -v cargo),build/clients/rust-pprof/target/debug/rust-pprof)

test-programs: $(GO_PPROF)
e2e: $$(if $$(filter %/test_scraper.py,$$(E2E_FILES)),$(GO_PPROF))

.PHONY: test-scraper-runtimes test-scraper-long test-scraper-discovery bench-scraper

test-scraper-long: $$(SCRAPER_TESTED) ## Scrape through a two-minute outage, and through OTELCOL=<binary>
	@$(SCRAPER_PYTEST) -rP --show-capture=stdout tests/e2e/long/test_scraper_long.py

test-scraper-discovery: $$(SCRAPER_TESTED) ## Discover targets by a real kube-apiserver and by DNS; needs root
	@scripts/deps install test kubernetes
	@unshare --net env $(SCRAPER_PYTEST) tests/e2e/long/test_scraper_discovery.py

test-scraper-runtimes: $$(SCRAPER_TESTED) $(OTHER_RUNTIMES) ## Scrape other runtimes' profilers
	@$(SCRAPER_PYTEST) tests/e2e/long/test_scraper_runtimes.py

bench-scraper: build/bin/flarestack build/bin/flarestack-scraper $(GO_PPROF) ## Measure the scraper, beside PARCA=<binary> if given
	go build -C bench -o $(abspath build/bench/scrape) ./scrape
	build/bench/scrape --corpus $(CORPUS) --scraper build/bin/flarestack-scraper \
	    $(if $(PARCA),--parca $(PARCA)) $(BENCH_ARGS)
	@$(TEST_ENV) /usr/bin/python3 tests/e2e/measure_scraper.py
