# Unit tests, end-to-end tests and fuzzers.

UNIT_SOURCES := $(call files_under,tests/unit,*_test.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
FUZZ_SECONDS ?= 30

# T narrows a target to the tests whose paths hold one of its words.
chosen = $(if $(T),$(or $(foreach f,$1,$(if $(strip $(foreach t,$(T),$(findstring $t,$f))),$f)),\
                        $(error No test matches T=$(T))),$1)
chosen_when = $(if $(filter $1,$(MAKECMDGOALS)),$(call chosen,$2),$2)
UNIT_TESTS := $(patsubst %.c,build/asan/%,$(call chosen_when,unit,$(UNIT_SOURCES)))
FUZZERS := $(patsubst %.c,build/fuzz/%,$(call chosen_when,fuzz,$(FUZZ_SOURCES)))

# A test links the components that it includes and the layers below them, and no others.
test_archives = $(call archives,$1,tests/unit/support proto \
                       $(filter $(COMPONENTS),$(shell scripts/components-of $2 $(LAYERS))))

build/asan/tests/unit/%_test: build/asan/tests/unit/%_test.o \
                              $$(call test_archives,asan,tests/unit/$$*_test.c)
	$(call link,asan,-lcmocka $(TEST_LDFLAGS))

build/fuzz/tests/fuzz/%_fuzz: build/fuzz/tests/fuzz/%_fuzz.o \
                              $$(call test_archives,fuzz,tests/fuzz/$$*_fuzz.c)
	$(call link,fuzz,-fsanitize=fuzzer -lcmocka)

TEST_ENV := CORPUS=$(abspath $(CORPUS))

.PHONY: unit fuzz

unit: $(UNIT_TESTS) ## Run the unit tests under ASan and UBSan; T=arena picks some
	@$(TEST_ENV) scripts/run-unit $(UNIT_TESTS)

fuzz: $(FUZZERS) ## Run each fuzzer for FUZZ_SECONDS; T=pprof picks some
	@$(TEST_ENV) scripts/run-fuzz $(FUZZ_SECONDS) $(FUZZERS)
