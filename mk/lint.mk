# `make lint` checks every file; `make lint FILES="a.c folder"` checks some.

LINT_FILES = $(eval LINT_FILES := $(wildcard $(shell scripts/source-files $(FILES))))$(LINT_FILES)
lint_c = $(filter %.c %.h,$(LINT_FILES))
lint_python = $(filter %.py,$(LINT_FILES))
lint_go = $(filter %.go,$(LINT_FILES))
lint_shell = $(if $(LINT_FILES),$(shell grep -lIP '^\x23(!.*sh$$| shellcheck shell=)' $(LINT_FILES)))

# $(call if_any,FILES,COMMAND) runs the command on the files, unless there are none.
if_any = $(if $(strip $1),$(Q)$2 $1)

LINT_STEPS += lint-format lint-layers lint-shell lint-python lint-go lint-tidy

.PHONY: lint format $(LINT_STEPS)

lint: ## Install the linters and run them; FILES="a.c folder" picks some
	@scripts/deps install build lint
	@$(SUBMAKE) --keep-going $(LINT_STEPS)
	@echo "lint passed"

format: ## Format C, Python and Go in place; FILES picks some
	$(call if_any,$(lint_c),clang-format -i)
	$(call if_any,$(lint_python),ruff check -q --select I --fix)
	$(call if_any,$(lint_python),ruff format -q)
	$(call if_any,$(lint_go),gofmt -w)

lint-format:
	$(call if_any,$(lint_c),clang-format --dry-run --Werror)

lint-layers:
	$(call if_any,$(lint_c),scripts/check-layers '$(LAYERS)')

lint-shell:
	$(call if_any,$(lint_shell),shellcheck -x)

lint-python:
	$(call if_any,$(lint_python),ruff check -q)
	$(call if_any,$(lint_python),ruff format -q --diff)
	$(call if_any,$(filter-out tests/%,$(lint_python)),mypy --no-error-summary)

lint-go:
	$(if $(lint_go),$(Q)diff=$$(gofmt -d $(lint_go)) && [ -z "$$diff" ] || { echo "$$diff"; false; })
	$(Q)for folder in $(sort $(dir $(lint_go))); do (cd $$folder && go vet .) || exit; done

# A file is checked again when it or a header that it includes has changed.
TIDY_GOALS := $(filter lint-tidy,$(MAKECMDGOALS))
lint-tidy: $$(if $(TIDY_GOALS),$$(patsubst %.c,build/lint/%.tidy,$$(filter $$(C_SOURCES),$$(LINT_FILES))))

build/lint/%.tidy: %.c .clang-tidy | build/deps-checked $(PROTO_HEADERS)
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	@$(CC) $(BASE_CPPFLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)scripts/run-tidy $< $@.d $(BASE_CPPFLAGS) -std=gnu11 $(WARNINGS)
	@touch $@

-include $(if $(TIDY_GOALS),$(call files_under,build/lint,*.tidy.d))
