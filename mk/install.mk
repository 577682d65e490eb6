# Installing and packaging. docs/deploy.md has the details.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr,$(PREFIX)),/etc,$(PREFIX)/etc)
DIST_DIR ?= build/dist
# Give each build that you hand out a higher one, or apt sees nothing to upgrade.
DEB_VERSION ?= $(VERSION)
INSTALL_FILES = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' SYSCONFDIR='$(SYSCONFDIR)' \
                scripts/install-files
EXECUTABLES = $(PROGRAMS:%=build/bin/%)

.PHONY: install uninstall deb dist

install: $$(EXECUTABLES) ## Install below DESTDIR and PREFIX (/usr/local), with man pages and units
	$(Q)$(INSTALL_FILES) install $(PROGRAMS)

uninstall: $$(EXECUTABLES) ## Remove that again, except the configuration
	$(Q)$(INSTALL_FILES) uninstall $(PROGRAMS)

deb: ## Build Debian packages into build/dist
	@scripts/deps install build deb
	@$(SUBMAKE) $(EXECUTABLES)
	$(Q)scripts/build-debs '$(DIST_DIR)' '$(DEB_VERSION)' $(PROGRAMS)

dist: ## Pack the sources of the last commit into build/dist
	@[ -e .git ] || { echo "make dist needs a git clone" >&2; exit 1; }
	@git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2
	@mkdir -p '$(DIST_DIR)'
	$(Q)git archive --prefix flarestack-$(VERSION)/ -o '$(DIST_DIR)/flarestack-$(VERSION).tar.gz' HEAD
	@echo '$(DIST_DIR)/flarestack-$(VERSION).tar.gz'

IMAGE ?= flarestack:$(VERSION)
DOCKER ?= $(if $(shell command -v docker),docker,podman)

.PHONY: image

image: ## Build the container image IMAGE; IMAGE_FLAGS go to docker or podman
	$(DOCKER) build --tag '$(IMAGE)' $(IMAGE_FLAGS) .
