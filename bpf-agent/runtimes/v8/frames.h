/* frames.h: steps over the frames of V8's builtins and of the code that it compiles.
 *
 * Every such frame keeps a frame pointer, and says what it is: the word below is a type, or else
 * the frame is JavaScript's. So a frame is named by what it holds. The instruction pointer only
 * adds the line and what is inlined there, and matters to the walk only in the innermost code,
 * which may have no frame of its own. */
#pragma once

#include "bpf-agent/runtimes/runtime.h"
#include "bpf-agent/runtimes/v8/names.h"

/* A JavaScript frame whose function could not be read. */
#define V8_UNKNOWN_NAME "[javascript]"

struct v8_sample {
    struct v8_names names;
    /* Where the frames go. */
    void (*push)(void *data, const struct runtime_frame *frame);
    void (*push_builtin)(void *data, uint64_t address);
    bool (*is_code)(void *data, uint64_t address);
    void *data;

    /* Set by v8_sample_start(). */
    uint64_t searched_end;
    const struct v8_frame *frames;
    size_t frame_count;
    const struct v8_code *codes[V8_MAX_CODES];
    size_t code_count;

    bool after_javascript; /* Whether the last frame that was shown is JavaScript's. */
    bool any_javascript;
    uint64_t some_function; /* An object that was alive, or 0. */
};

/* Borrows the payload, which is aligned to 8 bytes and may be empty. */
void v8_sample_start(struct v8_sample *sample, struct bytes payload);

/* The walk stands in V8's builtins, or else in anonymous code. False if that is not V8's. */
bool v8_sample_step(struct v8_sample *sample, struct walk *walk, bool in_builtin,
                    enum walk_result *result);

/* The walk has passed a frame that is not V8's. */
static inline void v8_sample_pass(struct v8_sample *sample)
{
    sample->after_javascript = false;
}
