/* walk.h: a walk up one sampled stack: the registers of the frame that it stands on, and the
 * memory that was copied with the sample. No I/O. */
#pragma once

#include "bpf-agent/bpf/record.h"
#include "common/base/bytes.h"

/* A record of the ring, with its parts found and its sizes checked. */
struct raw_sample {
    struct sample_record record;
    struct bytes payload;
    struct bytes kernel_frames;
    struct bytes links;
    struct bytes stacks[2];
};

/* The parts borrow `in`. False if the sizes do not add up. */
bool raw_sample_parse(struct bytes in, struct raw_sample *out) MUST_USE;

/* False unless all of it was copied with the sample. */
bool raw_sample_read(const struct raw_sample *sample, uint64_t address, void *out, size_t size)
    MUST_USE;

/* How a step, or a whole walk, ended. */
enum walk_result {
    WALK_STEPPED,  /* The walk now stands on the caller. */
    WALK_COMPLETE, /* That frame was the thread's entry. */
    /* The stack is cut there, because: */
    WALK_NO_MAPPING,  /* no code is known at the address, */
    WALK_NO_FILE,     /* its file could not be read, */
    WALK_NO_RULE,     /* nothing says where its caller is, */
    WALK_BAD_RULE,    /* what does is malformed or leads nowhere, */
    WALK_STACK_LIMIT, /* the caller lies beyond what was copied, */
    WALK_TOO_DEEP,    /* there are too many frames, */
    WALK_32_BIT,      /* the process is not x86-64, */
    WALK_RUNTIME,     /* or a runtime's frames could not be read. */
    WALK_RESULT_COUNT,
};

/* A stable word, for metrics. */
const char *walk_result_name(enum walk_result result);

struct walk {
    const struct raw_sample *sample;
    uint64_t registers[REGISTER_COUNT];
    uint32_t known; /* A bit for each register. IP and SP are always known. */
    /* IP is where the thread was stopped, by the sample or a signal, and not a return address. */
    bool interrupted;
};

/* Stands on the innermost frame. */
struct walk walk_start(const struct raw_sample *sample);

static inline bool walk_knows(const struct walk *walk, unsigned number)
{
    return number < REGISTER_COUNT && (walk->known >> number & 1);
}

static inline void walk_set(struct walk *walk, unsigned number, uint64_t value)
{
    walk->registers[number] = value;
    walk->known |= 1u << number;
}

/* An address inside the frame's current instruction: a call, unless it was interrupted. */
static inline uint64_t walk_address(const struct walk *walk)
{
    return walk->registers[REGISTER_IP] - !walk->interrupted;
}

MUST_USE static inline bool walk_word(const struct walk *walk, uint64_t address, uint64_t *out)
{
    return raw_sample_read(walk->sample, address, out, sizeof *out);
}

/* Steps to the caller whose return address is stored at `slot`, just below its stack pointer.
 * BP keeps its value, and the other registers become unknown. */
enum walk_result walk_return(struct walk *walk, uint64_t slot);

/* The same for a frame that holds its caller's BP at `bp`, and the return address above that. */
enum walk_result walk_follow_link(struct walk *walk, uint64_t bp);
