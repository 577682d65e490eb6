# Clusters under faults. docs/reliability.md says what each target shows.

SEED ?= 1
FAULTS ?= 200
KILLS ?= 20
MINUTES ?= 30
FAULTS_DIR ?= build/faults

CLUSTER = $(addprefix $(BIN)/,$(filter flarestack $(SERVICES:%=flarestack-%),$(PROGRAMS)))

# $(call run_faults,SCENARIO,OPTIONS)
define run_faults
@scripts/deps install build test
@$(SUBMAKE) $(CLUSTER)
@rm -rf $(FAULTS_DIR)/$1-$(SEED)
@$(TEST_ENV) BIN=$(BIN) PYTHONPATH=tests/e2e /usr/bin/python3 -m faults $1 --seed $(SEED) \
    --folder $(FAULTS_DIR)/$1-$(SEED) $2
endef

.PHONY: test-faults test-upgrade bench-failover soak test-faults-asan test-faults-tsan test-rules one-case

test-faults: ## Hold a cluster to its promises through FAULTS=200 random faults; SEED and ONLY pick them
	$(call run_faults,random,--count $(FAULTS) --only $(ONLY))

bench-failover: ## Kill KILLS=20 leaders and restart every process; fail if writes pause for over 3 s
	$(call run_faults,failover,--count $(KILLS) --timed)

test-upgrade: ## Upgrade a cluster from the executables in FROM=<folder>, and fail no push or query
	$(call run_faults,failover,--count 1 --upgrade-from $(abspath $(or $(FROM),$(error give FROM=<folder>))))

soak: ## Show that memory and descriptors stay flat through MINUTES=30 of load
	$(call run_faults,soak,--minutes $(MINUTES))

test-faults-asan test-faults-tsan: test-faults-%: ## The short runs of `make test`, under a sanitizer
	@scripts/deps install build test
	@$(SUBMAKE) one-case CASE=tests/e2e/test_faults.py BIN=build/$*/bin

test-rules: ## Switch off each rule that keeps a promise, and see a test fail; K picks some by name
	@scripts/deps install build test
	@$(TEST_ENV) PYTHONPATH=tests/e2e /usr/bin/python3 -m faults.mutate $(K)

# Unlike e2e, it builds only the cluster's executables.
one-case: $$(CLUSTER)
	@$(TEST_ENV) BIN=$(BIN) $(PYTEST) -q $(PYTEST_FLAGS) '$(CASE)'

# For faults/mutate.py. MUTANT is a folder with a mutant.c, whose object takes the place of the
# archives' member with the same symbols.
ifdef MUTANT
$(MUTANT)/%.o: private FILE_FLAGS := -w
$(MUTANT)/%.o: $(MUTANT)/mutant.c | $(PROTO_HEADERS)
	$(call compile,$*)

MUTANT_PARTS := $(MUTANT)/release.o $(call archives,release,cli scraper $(SERVICES:%=services/%) $(COMMON))

$(MUTANT)/bin/flarestack: build/release/cli/main.o $(MUTANT_PARTS)
	$(call link,release)

$(MUTANT)/bin/flarestack-%: build/release/services/%/main.o $(MUTANT_PARTS)
	$(call link,release)

$(MUTANT)/tests/unit/%_test: build/asan/tests/unit/%_test.o $(MUTANT)/asan.o \
                             $$(call test_archives,asan,tests/unit/$$*_test.c)
	$(call link,asan,-lcmocka)
endif
