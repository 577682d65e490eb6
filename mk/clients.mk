# Programs that use the real Pyroscope SDKs. Go and Python run in `make test`, the rest here.

JAVA_AGENT := io.pyroscope:agent:2.9.2

build/clients/go-app: $(wildcard tests/clients/go/*)
	$(call say,GO,$@)
	$(Q)go build -C tests/clients/go -buildvcs=false -o $(abspath $@) .

build/clients/go-leaky: $(wildcard tests/clients/go/go.* tests/clients/go/leaky/*)
	$(call say,GO,$@)
	$(Q)go build -C tests/clients/go -buildvcs=false -o $(abspath $@) ./leaky

build/clients/java/Main.class: tests/clients/java/Main.java
	$(call say,JAVA,$@)
	$(Q)mvn -B -q dependency:copy -Dartifact=$(JAVA_AGENT) -Dmdep.stripVersion -DoutputDirectory=$(@D)
	$(Q)javac -cp $(@D)/agent.jar -d $(@D) $<

# These two build in a copy, which takes their lock files and dependencies.
build/clients/node/main.cjs: $(wildcard tests/clients/node/*)
	$(call say,NPM,$@)
	$(Q)mkdir -p $(@D) && cp $^ $(@D) && npm install --prefix $(@D) --silent --no-audit --no-fund

build/clients/rust/target/debug/rust-app: $(wildcard tests/clients/rust/*)
	$(call say,CARGO,$@)
	$(Q)mkdir -p build/clients/rust && cp $^ build/clients/rust && cd build/clients/rust && \
	    cargo build -q --target-dir target

# Without its toolchain a program is not built, and its test is skipped.
CLIENT_PROGRAMS = build/clients/java/Main.class $(GO_PPROF) \
                  $(if $(shell command -v npm),build/clients/node/main.cjs) \
                  $(if $(shell command -v cargo),build/clients/rust/target/debug/rust-app)

.PHONY: test-clients

test-programs: build/clients/go-app build/clients/go-leaky
e2e: $$(if $$(filter %/test_leaks.py,$$(E2E_FILES)),build/clients/go-leaky)
e2e: $$(if $$(filter %/test_sdks.py %/test_cluster.py %/test_access_tls.py,$$(E2E_FILES)),\
            build/clients/go-app)

test-clients: ## Test the Java, Node.js and Rust SDKs, OTELCOL=<binary> and ALLOY=<binary>; K picks tests
	@scripts/deps install build test clients
	@$(SUBMAKE) $(BIN)/flarestack $(CLIENT_PROGRAMS)
	@$(TEST_ENV) BIN=$(BIN) $(PYTEST) -q $(if $(K),-k '$(K)') $(PYTEST_FLAGS) tests/e2e/clients
