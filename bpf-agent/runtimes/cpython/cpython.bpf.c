/* Finds the sampled thread among each interpreter's, and copies its chain of frames.
 *
 * A thread's state holds its pthread_t, which in glibc and musl is the thread pointer. That needs
 * nothing of the C library's layout, and works whether or not the thread holds the GIL. */
#include "bpf-agent/bpf/runtime.bpf.h"
#include "bpf-agent/runtimes/cpython/capture.h"

#define THREADS_PER_CALL 128
#define FRAMES_PER_CALL 24
#define HINT_COUNT 4096

/* How every version's PyThreadState begins. */
struct thread_links {
    __u64 previous;
    __u64 next;
    __u64 interpreter;
};

#define OBJECT_TYPE_OFFSET 8
/* Owners from this one on are the interpreter's own frames. */
#define OWNER_NATIVE 3
/* From 3.14, a reference's low bits are flags. */
#define REFERENCE_FLAGS 3ull

/* The payload, and behind it the state of the loops, where the verifier does not follow it. */
struct work {
    struct cpython_stack stack;
    __u64 interpreter;
    __u64 thread; /* The next to look at. */
    __u64 frame;  /* The next to copy. */
    __u64 c_frame;
    __u64 outer_c_frame;
    __u64 outer_frame; /* Its innermost. */
    __u8 block[CPYTHON_BLOCK_BYTES];
    __u64 end[CPYTHON_CHECKED_BYTES / 8];
};

_Static_assert(sizeof(struct work) <= RECORD_MAX_PAYLOAD_BYTES, "it lies in the payload");

/* By thread ID: the state that was found last time. Each is checked before it is used. */
static __u64 hints[HINT_COUNT];

#define SHARED(member) (*(volatile typeof(member) *)&(member))

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline bool read_block(struct work *work, __u64 address, __u64 size)
{
    OPAQUE(size);
    return user_read(work->block, size & (CPYTHON_BLOCK_BYTES - 1), address);
}

#define BLOCK_MEMBER(work, type, offset) \
    (*(const type *)((work)->block + ((offset) & (CPYTHON_BLOCK_BYTES - sizeof(type)))))

static __always_inline __u32 check_of(struct work *work, const struct cpython_layout *layout,
                                      __u64 object, bool is_text)
{
    struct cpython_head head;
    if (!user_read(&head, sizeof head, object))
        return 0;
    struct cpython_body body = cpython_body_of(layout, &head, is_text);
    __u64 size = body.size_bytes;
    OPAQUE(size);
    if (size > CPYTHON_CHECKED_BYTES)
        size = CPYTHON_CHECKED_BYTES;
    __builtin_memset(work->end, 0, sizeof work->end);
    if (!user_read(work->end, size, object + body.offset + body.size_bytes - size))
        return 0;
    return cpython_check(body, work->end);
}

static __always_inline void enter_c_frame(struct work *work, const struct cpython_layout *layout,
                                          __u64 c_frame)
{
    work->c_frame = c_frame;
    work->outer_c_frame = word_at(c_frame + layout->c_frame_previous);
    work->outer_frame = word_at(work->outer_c_frame + layout->c_frame_current);
}

/* False unless the state is this thread's, and runs something. Up to 3.11, one that is made for a
 * new thread has its maker's ID at first. */
static __always_inline bool enter_thread(struct work *work, const struct cpython_layout *layout,
                                         __u64 thread, __u64 id)
{
    if (word_at(thread + layout->thread_id) != id)
        return false;
    __u64 frame = word_at(thread + layout->thread_frame);
    if (layout->marks == CPYTHON_MARKS_C_FRAMES)
        enter_c_frame(work, layout, frame);
    work->frame = layout->has_c_frames ? word_at(frame + layout->c_frame_current) : frame;
    return work->frame != 0;
}

static __always_inline void enter_interpreter(struct work *work,
                                              const struct cpython_layout *layout, __u64 address)
{
    work->interpreter = address;
    work->thread = address ? word_at(address + layout->interpreter_threads) : 0;
}

static __always_inline void start(struct sample_scratch *sample, struct work *work,
                                  const struct cpython_layout *layout)
{
    work->stack.ending = CPYTHON_TOO_DEEP; /* If the calls run out. */
    work->stack.count = 0;
    work->frame = 0;
    enter_interpreter(work, layout, word_at(layout->interpreters));

    __u64 hint = hints[sample->record.tid % HINT_COUNT];
    struct thread_links links;
    if (user_read(&links, sizeof links, hint) && links.interpreter == work->interpreter &&
        hint == (links.previous ? word_at(links.previous + offsetof(struct thread_links, next))
                                : work->thread) &&
        enter_thread(work, layout, hint, sample->record.thread_pointer))
        work->thread = 0;
}

/* A thread may have a state in several interpreters. The newer is taken for the inner. */
static __always_inline void search(struct sample_scratch *sample, struct work *work,
                                   const struct cpython_layout *layout)
{
#pragma nounroll
    for (int i = 0; i < THREADS_PER_CALL && SHARED(work->interpreter) && !SHARED(work->frame);
         i++) {
        __u64 thread = SHARED(work->thread);
        if (!thread) {
            enter_interpreter(work, layout, word_at(work->interpreter + layout->interpreter_next));
        } else if (enter_thread(work, layout, thread, sample->record.thread_pointer)) {
            hints[sample->record.tid % HINT_COUNT] = thread;
            work->thread = 0;
        } else {
            work->thread = word_at(thread + offsetof(struct thread_links, next));
        }
    }
}

static __always_inline void mark_last(struct work *work, __u64 address)
{
    __u64 at = (__u64)SHARED(work->stack.count) - 1;
    OPAQUE(at);
    if (at < CPYTHON_MAX_FRAMES && !work->stack.frames[at].mark)
        work->stack.frames[at].mark = (__u32)address | 1;
}

static __always_inline enum cpython_ending copy_frame(struct work *work,
                                                      const struct cpython_layout *layout)
{
    __u64 address = SHARED(work->frame);
    if (!read_block(work, address, layout->frame_bytes))
        return CPYTHON_UNREADABLE;
    work->frame = BLOCK_MEMBER(work, __u64, layout->frame_previous);
    if (layout->marks == CPYTHON_MARKS_ENTRY_FRAMES &&
        BLOCK_MEMBER(work, __u8, layout->frame_owner) >= OWNER_NATIVE) {
        mark_last(work, address);
        return CPYTHON_COMPLETE;
    }

    __u64 at = SHARED(work->stack.count);
    OPAQUE(at);
    if (at >= CPYTHON_MAX_FRAMES)
        return CPYTHON_TOO_DEEP;
    struct cpython_frame *out = &work->stack.frames[at];
    __u64 code = BLOCK_MEMBER(work, __u64, layout->frame_code) & ~REFERENCE_FLAGS;
    out->instruction = BLOCK_MEMBER(work, __s32, layout->frame_instruction);
    if (layout->code_instructions)
        out->instruction = (__s32)((__u32)out->instruction - code - layout->code_instructions);
    if (!read_block(work, code, layout->code_bytes) ||
        BLOCK_MEMBER(work, __u64, OBJECT_TYPE_OFFSET) != layout->code_type)
        return CPYTHON_UNREADABLE;
    out->first_line = BLOCK_MEMBER(work, __u32, layout->code_first_line);
    out->mark = 0;
    out->objects[CPYTHON_NAME] = BLOCK_MEMBER(work, __u64, layout->code_name);
    out->objects[CPYTHON_FILE] = BLOCK_MEMBER(work, __u64, layout->code_file);
    out->objects[CPYTHON_LINES] = BLOCK_MEMBER(work, __u64, layout->code_lines);
    out->checks[CPYTHON_NAME] = check_of(work, layout, out->objects[CPYTHON_NAME], true);
    out->checks[CPYTHON_FILE] = check_of(work, layout, out->objects[CPYTHON_FILE], true);
    out->checks[CPYTHON_LINES] = check_of(work, layout, out->objects[CPYTHON_LINES], false);
    SHARED(work->stack.count) += 1;

    if (layout->marks == CPYTHON_MARKS_C_FRAMES && SHARED(work->frame) == work->outer_frame) {
        out->mark = (__u32)work->c_frame | 1;
        enter_c_frame(work, layout, work->outer_c_frame);
    }
    return CPYTHON_COMPLETE;
}

static __always_inline bool capture(struct sample_scratch *sample,
                                    const struct cpython_layout *layout)
{
    struct work *work = (void *)sample->payload;
    if (!sample->calls)
        start(sample, work, layout);
    search(sample, work, layout);
    enum cpython_ending ending = CPYTHON_COMPLETE;
#pragma nounroll
    for (int i = 0; i < FRAMES_PER_CALL && SHARED(work->frame) && ending == CPYTHON_COMPLETE; i++)
        ending = copy_frame(work, layout);
    sample->record.payload_bytes =
        offsetof(struct cpython_stack, frames) + work->stack.count * sizeof(struct cpython_frame);
    if (ending == CPYTHON_COMPLETE && work->interpreter)
        return true;
    work->stack.ending = ending;
    return false;
}

RUNTIME_PROGRAM(capture)
