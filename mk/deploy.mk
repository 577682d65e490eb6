# Tests and lint of what is in deploy/. docs/deploy.md says what they show.

DEPLOY_TESTS = $(call chosen,tests/e2e/test_chart.py $(wildcard tests/e2e/deploy/test_*.py))

.PHONY: test-deploy

test-deploy: ## Test the image, compose, the chart, the packages and the README; T picks, needs root
	@scripts/deps install build test deb kubernetes deploy
	$(if $(filter %/test_chart.py,$(DEPLOY_TESTS)),@+$(SUBMAKE) all)
	@$(TEST_ENV) scripts/container-sandbox $(PYTEST) -v --timeout 0 $(if $(K),-k '$(K)') \
	    $(PYTEST_FLAGS) $(DEPLOY_TESTS)

LINT_STEPS += lint-deploy
lint-deploy:
	$(if $(filter deploy/%,$(LINT_FILES)),$(Q)scripts/lint-deploy)
