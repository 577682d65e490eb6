# Rules that compile, archive and link, once for each variant.

# $(call remember,FILE,TEXT) rewrites FILE when TEXT changes, so that what depends on it rebuilds.
remember = $(shell mkdir -p $(dir $1); [ "$$(cat $1 2>/dev/null)" = '$(strip $2)' ] || \
                   echo '$(strip $2)' >$1)

compile_flags = $(BASE_CPPFLAGS) $(CPPFLAGS) $(BASE_CFLAGS) $($1_FLAGS) $(CFLAGS)

define compile
$(call say,CC,$@)
@mkdir -p $(@D)
$(Q)$(CCACHE) $($1_CC) $(call compile_flags,$1) $(FILE_FLAGS) -fdebug-prefix-map=$(CURDIR)=. \
    -MMD -MP -c $< -o $@
endef

# An archive also depends on its folder, whose time changes when a source is removed.
define archive_rule
build/$1/$2.a: $(patsubst %.c,build/$1/%.o,$($2_SOURCES)) $(wildcard $2/.)
	@mkdir -p $$(@D) && rm -f $$@
	$(Q)$(AR) qcsT $$@ $$(filter %.o,$$^)
endef

define variant_rules
$(call remember,build/$1/flags,$($1_CC) $(call compile_flags,$1) $(LDFLAGS))

build/$1/flags:
	@mkdir -p $$(@D) && touch $$@

build/$1/%.o: %.c build/$1/flags | build/deps-checked $(PROTO_HEADERS)
	$$(call compile,$1)

build/$1/common/base/version.o: build/version
build/$1/common/base/version.o: private FILE_FLAGS := -DFLARESTACK_VERSION='"$(VERSION)"' \
                                                      -DFLARESTACK_COMMIT='"$(COMMIT)"'

$($1_BIN)/flarestack-%: build/$1/services/%/main.o build/$1/services/%.a \
                        $(call archives,$1,$(COMMON))
	$$(call link,$1)

$($1_BIN)/flarestack-scraper: build/$1/scraper/main.o $(call archives,$1,scraper $(COMMON))
	$$(call link,$1)

$($1_BIN)/flarestack-agent: build/$1/bpf-agent/main.o $(call archives,$1,bpf-agent $(COMMON))
	$$(call link,$1)

$($1_BIN)/flarestack: build/$1/cli/main.o \
                      $(call archives,$1,cli scraper $(SERVICES:%=services/%) $(COMMON))
	$$(call link,$1)
endef

$(foreach c,$(COMPONENTS) tests/unit/support,\
    $(eval $c_SOURCES += $(filter-out $c/main.c %.bpf.c,$(call files_under,$c,*.c))))
proto_SOURCES := $(PROTO_SOURCES)

$(call remember,build/version,$(VERSION) $(COMMIT))
build/version:
	@mkdir -p $(@D) && touch $@

$(foreach v,$(VARIANTS),$(eval $(call variant_rules,$v)) \
    $(foreach c,$(COMPONENTS) proto tests/unit/support,$(eval $(call archive_rule,$v,$c))))

# A proto imports another by its path below proto/.
build/gen/proto/%.pb-c.c build/gen/proto/%.pb-c.h: proto/%.proto | build/deps-checked
	$(call say,PROTO,$<)
	@mkdir -p build/gen/proto
	$(Q)protoc-c -Iproto -I. -I/usr/include --c_out=build/gen/proto $<

C_FOLDERS := $(COMPONENTS) tests examples bench
C_SOURCES := $(filter-out %.bpf.c,$(call files_under,$(C_FOLDERS),*.c))

compile_commands.json: $(C_SOURCES) build/release/flags
	$(Q)scripts/compile-commands $(CC) $(call compile_flags,release) -- $(C_SOURCES) >$@

# Objects that only pattern rules name are kept all the same.
.SECONDARY: $(PROTO_SOURCES) $(PROTO_HEADERS) \
            $(foreach v,$(VARIANTS),$(patsubst %.c,build/$v/%.o,$(filter %/main.c tests/%,$(C_SOURCES))))

-include $(call files_under,$(VARIANTS:%=build/%),*.d)
