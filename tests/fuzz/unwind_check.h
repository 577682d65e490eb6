/* unwind_check.h: a sample for the unwinder's fuzzers, whose stack holds plausible addresses. */
#pragma once

#include "bpf-agent/unwind/walk.h"

#define FUZZ_STACK_ADDRESS 0x7000
#define FUZZ_STACK_WORDS 256

static inline struct raw_sample fuzz_sample(uint64_t ip)
{
    static uint64_t stack[FUZZ_STACK_WORDS];
    for (size_t i = 0; i < FUZZ_STACK_WORDS; i++)
        stack[i] = i % 2 ? ip + 3 * i : FUZZ_STACK_ADDRESS + 8 * (i + 2);
    struct raw_sample sample = {.record.stacks = {{FUZZ_STACK_ADDRESS, sizeof stack}},
                                .stacks = {{(const uint8_t *)stack, sizeof stack}}};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        sample.record.registers[i] = FUZZ_STACK_ADDRESS + 8 * i;
    sample.record.registers[REGISTER_IP] = ip;
    return sample;
}
