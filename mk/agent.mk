# The eBPF agent: its BPF objects, its table of runtimes, its tests and its benchmark.
# docs/agent.md says what they show.

BPF_SOURCES := $(call files_under,bpf-agent,*.bpf.c)
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g $(WARNINGS) -I. \
             -idirafter /usr/include/x86_64-linux-gnu -D__x86_64__
RUNTIMES := $(notdir $(patsubst %/,%,$(sort $(wildcard bpf-agent/runtimes/*/))))

bpf-agent_SOURCES += $(BPF_SOURCES:%.bpf.c=build/gen/%_bpf.c) build/gen/bpf-agent/runtime_table.c
.SECONDARY: $(BPF_SOURCES:%.bpf.c=build/gen/%_bpf.c) $(BPF_SOURCES:%.c=build/gen/%.o)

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

-include $(call files_under,build/gen/bpf-agent,*.d)

# What the tests profile: optimised, and without frame pointers.
WORKLOADS := build/workloads
WORKLOAD_FLAGS := -I. -D_GNU_SOURCE -O2 -g -fomit-frame-pointer -pthread $(WARNINGS)

$(WORKLOADS)/split-c: tests/agent/split.c tests/agent/work.h
	$(call workload,$(CC))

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
$(Q)mkdir -p $(@D) && $1 $(WORKLOAD_FLAGS) -o $@ $<
endef
