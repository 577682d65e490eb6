"""A real cluster under load and faults, held to its promises. docs/reliability.md explains it.

history    what clients did and saw, as plain values
checker    the promises, as a pure function of a history
load       seeded clients that make the history
network    namespaces, and partitions between them
rig        the cluster, a machine to each process
nemesis    the faults, and a seeded plan of them
scenarios  whole runs: random faults, failover, the soak
__main__   the command line
rules      the clauses that keep the promises, and how to switch each off
mutate     does so, and expects a test to fail
"""
