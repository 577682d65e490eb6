# `make help` lists the targets; docs/development.md explains them.
#
# Sources, protos, tests and fuzzers are found by wildcard. mk/config.mk holds the settings,
# mk/rules.mk turns them into rules, and every other mk/*.mk adds targets in between.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.SUFFIXES:
MAKEFLAGS += --no-builtin-rules --no-print-directory
SHELL := /bin/bash

include mk/config.mk
include $(filter-out mk/config.mk mk/rules.mk,$(sort $(wildcard mk/*.mk)))
include mk/rules.mk

.PHONY: all asan clean help

all: $(PROGRAMS:%=build/bin/%) compile_commands.json ## Build the executables into build/bin

asan: $(PROGRAMS:%=build/asan/bin/%) ## Build them with ASan and UBSan into build/asan/bin

clean: ## Remove everything that was built
	rm -rf build compile_commands.json

help: ## List the targets
	@sed -nE 's/^([a-z0-9-]+):.*## (.*)/\1\t\2/p' Makefile mk/*.mk | sort | expand -t 18
