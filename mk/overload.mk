# The server past its limits. docs/reliability.md says what these show.

FAILING_CALLS := malloc calloc realloc aligned_alloc strdup ZSTD_createCCtx ZSTD_createDCtx \
                 libdeflate_alloc_decompressor arena_alloc arena_array arena_grow arena_copy \
                 arena_string writev write fsync mkdirat renameat openat syscall _exit
FAILING_FLAGS := $(FAILING_CALLS:%=-Wl,--wrap=%)

$(HELPERS)/failing: $(HELPERS)/failing.o build/$(TEST_VARIANT)/cli/main.o \
                    $(call archives,$(TEST_VARIANT),cli scraper $(SERVICES:%=services/%) $(COMMON))
	$(call link,$(TEST_VARIANT),-fsanitize=leak $(FAILING_FLAGS))

.PHONY: test-failing bench-overload

test-failing: ## Fail every allocation and write of each kind of push, in turn
	@FAILING=all $(SUBMAKE) e2e T=test_failing PYTEST_FLAGS='-rP --show-capture=stdout --timeout 0'

build/bench/overload: bench/go.mod $(call files_under,bench,*.go)
	go build -C bench -o $(abspath $@) ./overload

bench-overload: build/bench/overload build/bin/flarestack ## Measure a server under floods, slow clients and huge queries
	build/bench/overload --corpus $(CORPUS) --flarestack build/bin/flarestack $(BENCH_ARGS)
