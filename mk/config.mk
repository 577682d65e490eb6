# Settings, source lists and flags. Anything set with ?= can be given on the command line.

VERSION := 0.1.0
COMMIT := $(shell scripts/commit)

# 0 leaves out libs3, and with it signature=v2 and the only GPL code.
LIBS3 ?= 1
# 0 keeps warnings from failing the build, for compilers other than Debian 12's.
WERROR ?= 1
CORPUS ?= ../shared/corpus
JOBS ?= $(shell nproc)
# What is installed without touching the system lives here, and is shared between clones.
# `sudo make install` must find it where `make` did, or it would build everything again.
BUILDER_HOME := $(if $(and $(SUDO_USER),$(filter install uninstall,$(MAKECMDGOALS))),$(shell \
                    getent passwd '$(SUDO_USER)' | cut -d : -f 6),$(HOME))
TOOLS_DIR ?= $(or $(XDG_CACHE_HOME),$(BUILDER_HOME)/.cache)/flarestack
RAFT_PREFIX ?= $(TOOLS_DIR)/raft
export TOOLS_DIR RAFT_PREFIX LIBS3 JOBS
export GOTOOLCHAIN ?= auto
export PATH := $(TOOLS_DIR)/bin:$(PATH)

# For targets that install, then build: make on every core, unless -j was given.
SUBMAKE = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Lowest first: a layer includes only those before it.
LAYERS := base profile formats block symbols net bucket service collect
SERVICES := $(notdir $(wildcard services/*))

# A component is a folder whose C files, less main.c, make one static archive.
COMPONENTS := $(wildcard $(LAYERS:%=common/%) services/* scraper bpf-agent cli)
PROGRAMS := $(patsubst services/%/main.c,flarestack-%,$(wildcard services/*/main.c)) \
            flarestack-scraper flarestack-agent flarestack

# $(call files_under,FOLDERS,PATTERN)
files_under = $(if $(wildcard $1),$(sort $(shell find $(wildcard $1) -name node_modules -prune \
                                                      -o -name '$2' -print)))

PROTOS := $(call files_under,proto,*.proto)
PROTO_SOURCES := $(PROTOS:%.proto=build/gen/%.pb-c.c)
PROTO_HEADERS := $(PROTO_SOURCES:.c=.h)

ifeq ($(origin CC),default)
CC := gcc
endif
CLANG ?= clang
CCACHE ?= $(shell command -v ccache)
export CCACHE_NOHASHDIR := 1
export CCACHE_BASEDIR := $(CURDIR)

# Generated headers include each other by their import path, hence build/gen/proto.
BASE_CPPFLAGS := -I. -Ibuild/gen -Ibuild/gen/proto -isystem $(RAFT_PREFIX)/include \
                 -D_GNU_SOURCE -DH2O_USE_LIBUV=1 -DFLARESTACK_LIBS3=$(LIBS3)
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers \
            $(if $(filter 1,$(WERROR)),-Werror)
BASE_CFLAGS := -std=gnu11 $(WARNINGS) -g -pthread -fPIE -fno-omit-frame-pointer \
               -ffunction-sections -fdata-sections
BASE_LDFLAGS := -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed,--gc-sections

# services/metastore/consensus_guard.c watches libraft's writes.
RAFT_LIBS := $(RAFT_PREFIX)/lib/libraft.a -Wl,--wrap=io_submit,--wrap=io_getevents
# Debian ships h2o as a shared library only.
LIBS := $(RAFT_LIBS) -lh2o -lnghttp2 -luv -llz4 -lsqlite3 -lprotobuf-c -lzstd \
        -ldeflate -lxxhash -ljansson -lyaml -lpcre2-8 -lexpat -lcurl -lresolv -lbpf \
        $(if $(filter 1,$(LIBS3)),-ls3) -lssl -lcrypto -lm
# Static, so that a server that never reads a binary does not load them.
LIBS += -l:libdw.a -l:libelf.a -l:libiberty.a -l:liblzma.a -lz

# Each variant has its objects in build/<variant>. None defines NDEBUG.
VARIANTS := release asan tsan fuzz coverage
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
release_CC := $(CC)
release_FLAGS := -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
release_BIN := build/bin
asan_CC := $(CC)
asan_FLAGS := -O1 $(SANITIZERS)
asan_BIN := build/asan/bin
tsan_CC := $(CC)
tsan_FLAGS := -O1 -fsanitize=thread -Wno-maybe-uninitialized
tsan_BIN := build/tsan/bin
fuzz_CC := $(CLANG)
fuzz_FLAGS := -O1 $(SANITIZERS) -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
fuzz_BIN := build/fuzz/bin
coverage_CC := $(CC)
coverage_FLAGS := -Og --coverage -Wno-maybe-uninitialized -Wno-format-truncation
coverage_BIN := build/coverage/bin
# That of the unit tests, and of the end-to-end tests' helper programs.
TEST_VARIANT ?= asan
HELPERS := build/$(TEST_VARIANT)/tests/e2e

# V=1 shows whole commands.
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' $1 $2)

# $(call archives,VARIANT,COMPONENTS)
archives = $(patsubst %,build/$1/%.a,$2)
COMMON := $(filter common/%,$(COMPONENTS)) proto

# $(call link,VARIANT,MORE FLAGS) is the recipe that links $@ from its prerequisites.
define link
$(call say,LINK,$@)
@mkdir -p $(@D)
$(Q)$($1_CC) $($1_FLAGS) $(BASE_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
    -Wl,--start-group $(filter %.a,$^) -Wl,--end-group $2 $(LIBS)
endef
