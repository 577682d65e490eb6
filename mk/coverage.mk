# Which lines the tests run. docs/development.md says what is counted.

COVERED := TEST_VARIANT=coverage BIN=$(coverage_BIN)
COVERED_TOO := runtimes-smoke test-scraper-discovery test-agent-kubernetes

$(PROGRAMS:%=$(coverage_BIN)/%) $(patsubst %.c,build/coverage/%,$(wildcard tests/e2e/*.c)): \
        build/coverage/tests/e2e/shims/keep_counts.o

.PHONY: coverage coverage-programs

# Some tests look at the release build too.
coverage-programs: all $(PROGRAMS:%=$(coverage_BIN)/%) $$(UNIT_TESTS) $$(E2E_HELPERS)

coverage: ## Run the tests under gcov, and say which lines they miss
	@scripts/deps install build test
	@$(SUBMAKE) $(COVERED) coverage-programs
	@find build/coverage -name '*.gcda' -delete
	@GCOV_ERROR_FILE=/dev/null $(MAKE) --keep-going $(COVERED) unit e2e $(if $(T),,$(COVERED_TOO)); \
	    status=$$?; \
	    /usr/bin/python3 scripts/coverage_report.py build/coverage $(COMPONENTS) && exit $$status
