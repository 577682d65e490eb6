# The tests and the benchmark of the agent's language runtimes. docs/runtimes.md says what they show.
#
# tests/runtimes/NAME/*.mk may add what its tests need built to RUNTIME_PROGRAMS.

RUNTIME_PROGRAMS = $(BIN)/flarestack-agent $(BIN)/flarestack
RUNTIME_TESTS = $(wildcard $(if $(R),$(R:%=tests/e2e/runtimes/test_%*.py),tests/e2e/runtimes/))
-include $(wildcard tests/runtimes/*/*.mk)

TEST_SUITES += runtimes-smoke

.PHONY: runtimes-smoke test-runtimes bench-runtimes

runtimes-smoke:
	@scripts/install-runtimes test $(R)
	@$(SUBMAKE) $(RUNTIME_PROGRAMS)
	@$(AGENT_PYTEST) -n $(JOBS) -m 'not matrix' $(RUNTIME_TESTS)

test-runtimes: ## Profile every listed version of each runtime; R=cpython picks one, K tests; needs root
	@scripts/deps install build test
	@scripts/install-runtimes matrix $(R)
	@$(SUBMAKE) $(RUNTIME_PROGRAMS)
	@$(AGENT_PYTEST) $(RUNTIME_TESTS)

bench-runtimes: ## Measure the agent's cost on Python, Java and Node.js, and off-CPU; needs root and an idle machine
	@scripts/deps install build test
	@scripts/install-runtimes test
	@$(SUBMAKE) $(RUNTIME_PROGRAMS)
	@$(TEST_ENV) /usr/bin/python3 tests/e2e/measure_runtimes.py $(BENCH_ARGS)
