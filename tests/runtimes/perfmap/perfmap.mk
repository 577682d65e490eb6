build/workloads/compiler: tests/runtimes/perfmap/compiler.c tests/agent/work.h
	$(call workload,$(CC),-fno-omit-frame-pointer)

RUNTIME_PROGRAMS += build/workloads/compiler
