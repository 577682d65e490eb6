# The web UI: bundled into a C file of the query-frontend, linted, and tested in Chromium.

UI := services/query-frontend/ui
UI_TOOL := cd $(UI) && node_modules/.bin

services/query-frontend_SOURCES += build/gen/ui/assets.c

# The folders are among them, and their times change when a file is removed.
build/gen/ui/assets.c: $(call files_under,$(UI)/src,*) $(UI)/bundle.js $(UI)/tsconfig.json \
                       $(UI)/package-lock.json | build/deps-checked ui-packages
	$(call say,BUNDLE,$@)
	@mkdir -p $(@D)
	$(Q)node $(UI)/bundle.js $@

.PHONY: ui-packages lint-ui format-ui test-ui bench-ui screenshots

ui-packages: | build/deps-checked
	@scripts/ui-packages link

lint_ui = $(filter-out %.c %.h,$(filter $(UI)/%,$(LINT_FILES)))
LINT_STEPS += lint-ui

lint-ui: ui-packages
	$(if $(lint_ui),$(Q)$(UI_TOOL)/biome check --error-on-warnings)
	$(if $(lint_ui),$(Q)$(UI_TOOL)/tsc)

format: format-ui
format-ui: $$(if $$(lint_ui),ui-packages)
	$(if $(lint_ui),$(Q)$(UI_TOOL)/biome check --write --linter-enabled=false)

TEST_SUITES += test-ui
PLAYWRIGHT = export FLARESTACK=$(abspath $(BIN)/flarestack) && $(UI_TOOL)/playwright test

test-ui: $$(BIN)/flarestack ui-packages ## Test the web UI in Chromium; K picks tests
	@$(PLAYWRIGHT) --project tests $(if $(K),--grep '$(K)')

bench: bench-ui
bench-ui: ## Measure the web UI's first load and frame times
	@scripts/deps install build test
	@$(SUBMAKE) $(BIN)/flarestack ui-packages
	@$(PLAYWRIGHT) --project bench

screenshots: $$(BIN)/flarestack ui-packages ## Draw every screen of the web UI into build/screenshots
	@$(PLAYWRIGHT) --project screenshots $(if $(K),--grep '$(K)')
