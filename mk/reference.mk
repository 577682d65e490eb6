# What is written from the code and kept in the repository. docs/development.md explains both.

.PHONY: reference fixture

reference: $$(addprefix $$(BIN)/,$$(PROGRAMS)) ## Rewrite the reference pages, and pin new interfaces
	@$(TEST_ENV) BIN=$(BIN) PYTHONPATH=scripts /usr/bin/python3 -m reference
	@$(TEST_ENV) BIN=$(BIN) PIN=1 $(PYTEST) -q tests/e2e/test_released.py

fixture: $$(addprefix $$(BIN)/,$$(PROGRAMS)) ## Store what this build writes as tests/fixtures/NAME.tar.xz
	@$(TEST_ENV) BIN=$(BIN) /usr/bin/python3 tests/e2e/make_fixture.py '$(NAME)'
