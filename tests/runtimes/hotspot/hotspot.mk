# The classes run on every version. Debian's JDK builds them.
HOTSPOT_JDK := $(TOOLS_DIR)/runtimes/hotspot/17-debian
HOTSPOT_BUILD := build/workloads/hotspot
HOTSPOT_JARS := tools.profiler:async-profiler:4.1 org.apache.commons:commons-compress:1.21

$(HOTSPOT_BUILD)/Cases.class: $(wildcard tests/runtimes/hotspot/*.java)
	$(call say,JAVA,$@)
	$(Q)$(HOTSPOT_JDK)/bin/javac -J-XX:TieredStopAtLevel=1 --release 8 -d $(@D) $^

libbare.so_FLAGS := -g0 -fno-asynchronous-unwind-tables
$(HOTSPOT_BUILD)/libplain.so $(HOTSPOT_BUILD)/libbare.so: tests/runtimes/hotspot/native.c tests/agent/work.h
	$(call workload,$(CC),-shared -fPIC $($(@F)_FLAGS))

$(HOTSPOT_BUILD)/linux-x64/libasyncProfiler.so:
	$(call say,MAVEN,$@)
	$(Q)scripts/deps install hotspot
	$(Q)for jar in $(HOTSPOT_JARS); do mvn -B -q dependency:copy -Dartifact=$$jar \
	    -Dmdep.stripVersion -DoutputDirectory=$(HOTSPOT_BUILD) || exit; done
	$(Q)cd $(HOTSPOT_BUILD) && $(HOTSPOT_JDK)/bin/jar xf async-profiler.jar linux-x64

ifneq ($(filter hotspot,$(or $(R),hotspot)),)
RUNTIME_PROGRAMS += $(addprefix $(HOTSPOT_BUILD)/,Cases.class libplain.so libbare.so)
test-runtimes: RUNTIME_PROGRAMS += $(HOTSPOT_BUILD)/linux-x64/libasyncProfiler.so
endif
