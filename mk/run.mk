# `make run`: a server with something to look at.

LISTEN ?= 127.0.0.1:4040
DATA_DIR ?= data

.PHONY: run

run: ## Install, build, and serve on LISTEN with an example service; FLAGS go to the server
	@scripts/deps install build
	@$(SUBMAKE) build/bin/flarestack build/example-shop
	@exec scripts/run-example '$(LISTEN)' --data-dir '$(DATA_DIR)' $(FLAGS)

# A tail call would take its caller off the stack.
build/example-shop: $(wildcard examples/shop/*) | build/deps-checked
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(BASE_CFLAGS) -O1 -fno-optimize-sibling-calls -rdynamic \
	    -o $@ $(filter %.c,$^) -lcurl

test-programs: build/example-shop
e2e: $$(if $$(filter %/test_example.py,$$(E2E_FILES)),build/example-shop)
