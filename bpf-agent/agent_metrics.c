#include "bpf-agent/agent_metrics.h"

const struct metric agent_metrics[AGENT_METRIC_COUNT] = {
    [AGENT_SAMPLES] = {"flarestack_agent_samples_total",
                       METRIC_COUNTER,
                       "Samples that were added to a profile, cut ones included.",
                       {"kind"}},
    [AGENT_CUT_STACKS] = {"flarestack_agent_cut_stacks_total",
                          METRIC_COUNTER,
                          "Samples whose stack does not reach the thread's entry.",
                          {"reason"}},
    [AGENT_LOST_SAMPLES] = {"flarestack_agent_lost_samples_total",
                            METRIC_COUNTER,
                            "Samples that were taken, but are in no profile.",
                            {"reason"}},
    [AGENT_LOST_CHANGES] = {"flarestack_agent_lost_changes_total", METRIC_COUNTER,
                            "Times that the kernel's reports of forks, execs and mappings "
                            "overflowed."},
    [AGENT_PROCESSES] = {"flarestack_agent_processes", METRIC_GAUGE, "Processes that are known."},
    [AGENT_BINARIES] = {"flarestack_agent_binaries", METRIC_GAUGE,
                        "Executables and libraries that are open."},
    [AGENT_BPF_SECONDS] = {"flarestack_agent_bpf_seconds_total", METRIC_COUNTER,
                           "Time that the BPF programs spent taking samples. It is not part of "
                           "process_cpu_seconds_total."},
    [AGENT_RUNTIME_PROCESSES] = {"flarestack_agent_runtime_processes",
                                 METRIC_GAUGE,
                                 "Processes whose language runtime is being read.",
                                 {"runtime"}},
    [AGENT_RUNTIME_UNSUPPORTED] = {"flarestack_agent_runtime_unsupported_total",
                                   METRIC_COUNTER,
                                   "Processes that show native frames, because their runtime's "
                                   "version cannot be read.",
                                   {"runtime"}},
};
