# Tests of the storage engine that take too long for `make test`.

SOAK_SEEDS ?= $(shell seq 100 119)

.PHONY: test-big-day soak-model

test-big-day: $$(BIN)/flarestack ## Store ten times the memory limit in one day, and query it (5 GB of disk)
	@$(TEST_ENV) BIN=$(BIN) $(PYTEST) -q -rP --show-capture=stdout $(PYTEST_FLAGS) tests/e2e/long/test_big_day.py

soak-model: ## Hold longer random histories to the naive model; SOAK_SEEDS picks them
	@MODEL_SEEDS='$(SOAK_SEEDS)' MODEL_STEPS=150 $(SUBMAKE) e2e T=test_model
