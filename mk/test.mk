# Unit tests, end-to-end tests and fuzzers.

UNIT_SOURCES := $(call files_under,tests/unit,*_test.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
FUZZ_SECONDS ?= 30

# T narrows a target to the tests whose paths hold one of its words.
chosen = $(if $(T),$(or $(foreach f,$1,$(if $(strip $(foreach t,$(T),$(findstring $t,$f))),$f)),\
                        $(error No test matches T=$(T))),$1)
chosen_when = $(if $(filter $1,$(MAKECMDGOALS)),$(call chosen,$2),$2)
UNIT_TESTS := $(patsubst %.c,build/$(TEST_VARIANT)/%,$(call chosen_when,unit coverage-programs,$(UNIT_SOURCES)))
FUZZERS := $(patsubst %.c,build/fuzz/%,$(call chosen_when,fuzz,$(FUZZ_SOURCES)))

# A test links the components that it includes and the layers below them, and no others.
test_archives = $(call archives,$1,tests/unit/support proto \
                       $(filter $(COMPONENTS),$(shell scripts/components-of $2 $(LAYERS))))

build/$(TEST_VARIANT)/tests/unit/%_test: build/$(TEST_VARIANT)/tests/unit/%_test.o \
        $$(call test_archives,$(TEST_VARIANT),tests/unit/$$*_test.c)
	$(call link,$(TEST_VARIANT),-lcmocka)

build/fuzz/tests/fuzz/%_fuzz: build/fuzz/tests/fuzz/%_fuzz.o \
                              $$(call test_archives,fuzz,tests/fuzz/$$*_fuzz.c)
	$(call link,fuzz,-fsanitize=fuzzer -lcmocka)

TEST_ENV := CORPUS=$(abspath $(CORPUS)) PYTHONDONTWRITEBYTECODE=1

# Debian's own Python, which sees Debian's pytest whatever else is on PATH.
PYTEST ?= /usr/bin/python3 -m pytest
E2E_FILES := $(call chosen_when,e2e coverage-programs,$(wildcard tests/e2e/test_*.py))
# The executables under test. BIN=build/asan/bin runs them under the sanitizers.
BIN ?= build/bin
# Each tests/e2e/NAME.c is a helper program for test_NAME*.py.
E2E_HELPERS := $(foreach name,$(patsubst tests/e2e/%.c,%,$(wildcard tests/e2e/*.c)),\
                 $(if $(filter tests/e2e/test_$(name)%,$(E2E_FILES)),$(HELPERS)/$(name)))

$(HELPERS)/%: $(HELPERS)/%.o $$(call test_archives,$(TEST_VARIANT),tests/e2e/$$*.c)
	$(call link,$(TEST_VARIANT),-lcmocka)

# Targets that `make test` runs. The last line of each is "N passed, N failed".
TEST_SUITES += unit e2e fuzz-smoke

.PHONY: test test-programs unit e2e fuzz fuzz-smoke

test: ## Install what the tests need, and run them all
	@scripts/deps install build test
	@$(SUBMAKE) test-programs
	@scripts/run-suites $(MAKE) $(TEST_SUITES)

test-programs: all $(UNIT_TESTS) $(E2E_HELPERS) $(FUZZERS)

unit: $(UNIT_TESTS) ## Run the unit tests under ASan and UBSan; T=arena picks some
	@$(TEST_ENV) scripts/run-unit $(UNIT_TESTS)

e2e: $$(addprefix $(BIN)/,$$(PROGRAMS)) $(E2E_HELPERS) ## Run the end-to-end tests; T picks files, K tests
	@$(TEST_ENV) BIN=$(BIN) HELPERS=$(HELPERS) $(PYTEST) -q \
	    $(if $(T),,-n $(JOBS) --dist loadfile) $(if $(K),-k '$(K)') $(PYTEST_FLAGS) $(E2E_FILES)

fuzz: ## Run each fuzzer for FUZZ_SECONDS; T=pprof picks some
	@scripts/deps install build test
	@$(SUBMAKE) $(FUZZERS)
	@$(TEST_ENV) scripts/run-fuzz $(FUZZ_SECONDS) $(FUZZERS)

fuzz-smoke: $(FUZZERS)
	@$(TEST_ENV) scripts/run-fuzz 2 $(FUZZERS)

.PHONY: bench-serve

bench-serve: build/bin/flarestack ## Measure start-up, idle memory and one client's acknowledgements
	@scripts/deps install test
	@$(TEST_ENV) /usr/bin/python3 tests/e2e/measure_serve.py
