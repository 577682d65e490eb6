# The eBPF agent: its BPF objects, its table of runtimes, its tests and its benchmark.
# docs/agent.md says what they show.

BPF_SOURCES := $(call files_under,bpf-agent,*.bpf.c)
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g $(WARNINGS) -I. \
             -idirafter /usr/include/x86_64-linux-gnu -D__x86_64__
RUNTIMES := $(notdir $(patsubst %/,%,$(sort $(wildcard bpf-agent/runtimes/*/))))

bpf-agent_SOURCES += $(BPF_SOURCES:%.bpf.c=build/gen/%_bpf.c) build/gen/bpf-agent/runtime_table.c
.PRECIOUS: build/gen/%_bpf.c build/gen/%.bpf.o

build/gen/%.bpf.o: %.bpf.c | build/deps-checked
	$(call say,BPF,$@)
	@mkdir -p $(@D)
	$(Q)$(CCACHE) $(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MMD -MP -c $< -o $@

# NAME.bpf.c becomes `const struct bytes NAME_bpf`.
build/gen/%_bpf.c: build/gen/%.bpf.o
	$(Q){ echo '#include "common/base/bytes.h"'; \
	      echo '_Alignas(8) static const uint8_t image[] = {'; \
	      od -An -v -tu1 $< | sed -E 's/ +([0-9]+)/\1,/g'; \
	      echo '};'; \
	      echo 'const struct bytes $(notdir $*)_bpf = {image, sizeof image};'; } >$@

# The folder's time changes when a runtime is added or removed.
build/gen/bpf-agent/runtime_table.c: bpf-agent/runtimes/.
	@mkdir -p $(@D)
	$(Q){ echo '#include "bpf-agent/runtimes.h"'; \
	      $(foreach name,$(RUNTIMES),echo 'extern const struct runtime $(name)_runtime;';) \
	      echo 'const struct runtime *const runtime_table[] = {$(RUNTIMES:%=&%_runtime,) NULL};'; } >$@

-include $(call files_under,build/gen/bpf-agent build/gen/tests,*.d)

# What the tests profile: optimised, and without frame pointers.
WORKLOADS := build/workloads
WORKLOAD_FLAGS := -I. -D_GNU_SOURCE -O2 -g -fomit-frame-pointer -pthread $(WARNINGS)

split-static_FLAGS := -static
$(WORKLOADS)/split-c $(WORKLOADS)/split-static: tests/agent/split.c tests/agent/work.h
	$(call workload,$(CC),$($(@F)_FLAGS))

# The same program, linked and compiled in ways that leave it different tables.
CASES := $(addprefix $(WORKLOADS)/cases,-plain -static -bare-stubs -debug-frame -both -pointers -nothing)
cases-static_FLAGS := -static -Wl,--no-eh-frame-hdr,--no-warnings
cases-bare-stubs_FLAGS := -Wl,--no-ld-generated-unwind-info
cases-debug-frame_FLAGS := -fno-asynchronous-unwind-tables
cases-both_FLAGS := -fno-omit-frame-pointer
cases-pointers_FLAGS := -g0 -fno-asynchronous-unwind-tables -fno-omit-frame-pointer
cases-nothing_FLAGS := -g0 -fno-asynchronous-unwind-tables
$(CASES): tests/agent/cases.c tests/agent/work.h tests/agent/toy/toy.h
	$(call workload,$(CC),$($(@F)_FLAGS))

$(WORKLOADS)/lib%.so: tests/agent/library.c tests/agent/work.h
	$(call workload,$(CC),-shared -fPIC -DNAME=$*)

$(WORKLOADS)/split-c++: tests/agent/split.cc tests/agent/work.h
	$(call workload,$(CXX))

$(WORKLOADS)/split-rust: tests/agent/split.rs
	$(call say,RUST,$@)
	$(Q)mkdir -p $(@D) && MAKEFLAGS= rustc --edition 2021 -O -C force-frame-pointers=no -o $@ $<

$(WORKLOADS)/split-go: $(wildcard tests/agent/go/*)
	$(call say,GO,$@)
	$(Q)go build -C tests/agent/go -buildvcs=false -ldflags=-s -o $(abspath $@) .

define workload
$(call say,CC,$@)
$(Q)mkdir -p $(@D) && $1 $(WORKLOAD_FLAGS) $2 -o $@ $<
endef

# An agent whose one runtime is a pretend interpreter.
$(WORKLOADS)/toy-agent: $(addprefix build/release/,bpf-agent/main.o tests/agent/toy/toy.o \
                          build/gen/tests/agent/toy/toy_bpf.o) \
                        $(call archives,release,bpf-agent $(COMMON))
	$(call link,release)

# Without its compiler a program is not built, and its test is skipped.
AGENT_WORKLOADS = $(CASES) $(addprefix $(WORKLOADS)/,split-c split-c++ split-go libfirst.so \
                    libsecond.so split-static toy-agent $(if $(shell command -v rustc),split-rust))
AGENT_PYTEST = $(TEST_ENV) BIN=$(BIN) $(PYTEST) -q $(if $(K),-k '$(K)') $(PYTEST_FLAGS)

test-programs: $(AGENT_WORKLOADS)
e2e: $$(if $$(filter tests/e2e/test_agent%,$$(E2E_FILES)),$$(AGENT_WORKLOADS))
unit: $$(if $$(filter %/unwind_test,$$(UNIT_TESTS)),$(CASES) $(WORKLOADS)/split-go)

.PHONY: test-agent-guest test-agent-kubernetes bench-agent

test-agent-guest: ## Profile a whole host, in QEMU on Debian's 6.1 and 5.10 kernels; K=5.10 picks one
	@scripts/deps install build test guest
	@scripts/guest-kernel bookworm $(TOOLS_DIR)/kernels/6.1
	@scripts/guest-kernel bullseye $(TOOLS_DIR)/kernels/5.10
	@$(SUBMAKE) build/bin/flarestack-agent build/bin/flarestack $(AGENT_WORKLOADS)
	@$(AGENT_PYTEST) -rP --show-capture=stdout tests/e2e/long/test_agent_guest.py

test-agent-kubernetes: ## Label the agent's profiles by a real kube-apiserver; needs root
	@scripts/deps install build test kubernetes
	@$(SUBMAKE) $(BIN)/flarestack-agent $(BIN)/flarestack $(WORKLOADS)/split-c
	@unshare --net env $(AGENT_PYTEST) tests/e2e/long/test_agent_kubernetes.py

bench-agent: ## Measure the agent's cost beside perf's; needs root and an idle machine
	@scripts/deps install build test bench-agent
	@$(SUBMAKE) build/bin/flarestack-agent build/bin/flarestack $(AGENT_WORKLOADS)
	@$(TEST_ENV) /usr/bin/python3 tests/e2e/measure_agent.py $(BENCH_ARGS)
