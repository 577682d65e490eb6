/* agent.h: flarestack-agent. docs/agent.md is its manual. */
#pragma once

/* Returns the exit status: a command's own, if it ran one to its end. */
int agent_main(int argc, char **argv);
