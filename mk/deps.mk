# Only `deps`, `run`, `test`, `lint` and `fuzz` install anything.

.PHONY: deps

deps: ## Install what the build needs
	@scripts/deps install build

build/deps-checked: scripts/packages/build.txt $(wildcard $(RAFT_PREFIX)/include/raft.h)
	@scripts/deps check build
	@mkdir -p $(@D) && touch $@
