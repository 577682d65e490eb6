# Tests against programs that no package offers. docs/compatibility.md says what they show.

PEER_FILES := $(call files_under,tests/e2e/peers,test_*.py)

.PHONY: test-peers

test-peers: build/bin/flarestack ## Test against the binaries PYROSCOPE=<path> and PROFILECLI=<path>; K picks tests
	@[ -n "$(PYROSCOPE)$(PROFILECLI)" ] || { echo "give PYROSCOPE=<path> PROFILECLI=<path>" >&2; exit 2; }
	@$(TEST_ENV) BIN=$(BIN) PYROSCOPE=$(abspath $(PYROSCOPE)) PROFILECLI=$(abspath $(PROFILECLI)) \
	    $(PYTEST) -q $(if $(K),-k '$(K)') $(PYTEST_FLAGS) $(PEER_FILES)
