$(WORKLOADS)/waits: tests/runtimes/off_cpu/waits.c
	$(call workload,$(CC))

RUNTIME_PROGRAMS += $(WORKLOADS)/waits
