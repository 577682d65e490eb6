/* Records a sample at every instruction of a real program, by stepping it as a debugger does, and
 * beside it the calls that were really made. The samples are unwound after the program has gone,
 * with no capabilities. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf-agent/privileges.h"
#include "bpf-agent/process_table.h"
#include "common/base/vec.h"

#define MAX_DEPTH 64
#define RED_ZONE_BYTES 128

struct call {
    uint64_t slot; /* It has returned once the stack pointer is above this. */
    uint64_t return_address;
};

struct recorded {
    struct bytes record;
    struct call *calls; /* Outermost first. */
    size_t depth;
};

struct rig {
    struct arena arena;
    struct budget budget;
    struct process_table table;
    struct process *process;
    pid_t pid;
    struct user_regs_struct registers;
    struct call calls[MAX_DEPTH];
    size_t depth;
    VEC(struct recorded) samples;
};

static void on_end(void *data, struct process *process)
{
}

static int setup(void **state)
{
    struct rig *rig = *state = test_calloc(1, sizeof *rig);
    rig->arena = arena_with_limit(GIB);
    rig->budget.limit_bytes = GIB;
    rig->table = (struct process_table){&rig->budget, {&rig->budget, 100}, on_end};
    return privileges_drop_all() ? 0 : -1;
}

static void end_program(struct rig *rig)
{
    if (rig->pid > 0 && kill(rig->pid, SIGKILL) == 0)
        waitpid(rig->pid, NULL, 0);
    rig->pid = 0;
}

static int teardown(void **state)
{
    struct rig *rig = *state;
    end_program(rig);
    process_table_release(&rig->table);
    size_t left_bytes = budget_used(&rig->budget);
    arena_release(&rig->arena);
    test_free(rig);
    return left_bytes == 0 ? 0 : -1;
}

/* Gives the signal that stopped it. */
static int await_stop(struct rig *rig)
{
    int status;
    assert_int_equal(waitpid(rig->pid, &status, 0), rig->pid);
    assert_true(WIFSTOPPED(status));
    assert_int_equal(ptrace(PTRACE_GETREGS, rig->pid, 0, &rig->registers), 0);
    return WSTOPSIG(status);
}

static int resume(struct rig *rig, int request, int signal)
{
    assert_int_equal(ptrace(request, rig->pid, 0, (long)signal), 0);
    return await_stop(rig);
}

static void start_program(struct rig *rig, const char *path, bool to_breakpoint)
{
    assert_int_equal(access(path, X_OK), 0);
    rig->pid = fork();
    if (rig->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execve(path, (char *[]){"program", "stepped", "1.5", NULL}, (char *[]){NULL});
        _exit(1);
    }
    await_stop(rig);
    if (to_breakpoint)
        assert_int_equal(resume(rig, PTRACE_CONT, 0), SIGTRAP);
    struct sample_record first = {.pid = (uint32_t)rig->pid, .tid = (uint32_t)rig->pid, .image = 1};
    rig->process = process_table_find(&rig->table, &first);
    assert_non_null(rig->process);
    for (size_t i = 0; i < rig->process->mapping_count; i++)
        process_binary(rig->process, &rig->process->mappings[i]);
}

static uint64_t word_at(struct rig *rig, uint64_t address)
{
    return (uint64_t)ptrace(PTRACE_PEEKDATA, rig->pid, address, 0);
}

static void record_sample(struct rig *rig)
{
    const struct user_regs_struct *r = &rig->registers;
    struct sample_record record = {
        .registers = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                      r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
        .system_call = -1,
        .stacks = {{r->rsp - RED_ZONE_BYTES}},
    };
    /* The kernel's copy stops where the stack ends. */
    static uint8_t stack[32 * KIB];
    assert_true(process_read(rig->process, r->rsp, stack, 1));
    ssize_t size = pread(rig->process->memory_fd, stack, sizeof stack, r->rsp - RED_ZONE_BYTES);
    assert_true(size > 0);
    record.stacks[0].size_bytes = (size_t)size;
    uint8_t *copy = arena_alloc(&rig->arena, sizeof record + (size_t)size);
    struct call *calls = ARENA_ARRAY(&rig->arena, struct call, rig->depth);
    assert_true(copy && calls);
    memcpy(copy, &record, sizeof record);
    memcpy(copy + sizeof record, stack, (size_t)size);
    memcpy(calls, rig->calls, rig->depth * sizeof *calls);
    assert_true(VEC_PUSH(&rig->arena, &rig->samples,
                         (struct recorded){{copy, sizeof record + size}, calls, rig->depth}));
}

static void push_call(struct rig *rig, uint64_t slot, uint64_t return_address)
{
    assert_true(rig->depth < MAX_DEPTH);
    rig->calls[rig->depth++] = (struct call){slot, return_address};
}

static void step(struct rig *rig)
{
    uint64_t ip = rig->registers.rip, sp = rig->registers.rsp;
    int signal = resume(rig, PTRACE_SINGLESTEP, 0);
    if (signal != SIGTRAP) {
        push_call(rig, rig->registers.rsp - 8, rig->registers.rip);
        resume(rig, PTRACE_SINGLESTEP, signal);
        push_call(rig, rig->registers.rsp, word_at(rig, rig->registers.rsp));
        return;
    }
    while (rig->depth && rig->registers.rsp > rig->calls[rig->depth - 1].slot)
        rig->depth--;
    uint64_t pushed = rig->registers.rsp == sp - 8 ? word_at(rig, sp - 8) : 0;
    if (pushed > ip && pushed < ip + 8 && rig->registers.rip != pushed)
        push_call(rig, sp - 8, pushed);
}

static bool is_code(void *data, uint64_t address)
{
    return process_mapping(data, address) != NULL;
}

/* Gives the return addresses, innermost first. */
static enum walk_result unwind(struct rig *rig, struct native_cache *cache, struct bytes record,
                               uint64_t *out, size_t *count)
{
    struct raw_sample sample;
    assert_true(raw_sample_parse(record, &sample));
    struct native_context context = {cache, is_code, rig->process};
    struct walk walk = walk_start(&sample);
    for (*count = 0; *count < MAX_DEPTH; out[(*count)++] = walk.registers[REGISTER_IP]) {
        struct mapping *mapping = process_mapping(rig->process, walk_address(&walk));
        if (!mapping)
            return WALK_NO_MAPPING;
        struct binary *binary = process_binary(rig->process, mapping);
        assert_non_null(binary);
        enum walk_result result = native_step(&context, &binary->code, mapping->bias, &walk);
        if (result != WALK_STEPPED)
            return result;
    }
    return WALK_TOO_DEEP;
}

/* No sample may have a wrong or missing caller, even if it is cut. Gives the share that are
 * complete. `base` is how many callers the first sample has. */
static double check_samples(struct rig *rig, size_t base)
{
    end_program(rig);
    struct native_cache *cache = native_cache_new(&rig->arena);
    size_t complete = 0;
    VEC_EACH(sample, &rig->samples) {
        uint64_t found[MAX_DEPTH];
        size_t count;
        enum walk_result result = unwind(rig, cache, sample->record, found, &count);
        for (size_t i = 0; i < MIN(count, sample->depth); i++)
            if (found[i] != sample->calls[sample->depth - 1 - i].return_address)
                fail_msg(
                    "caller %zu is wrong at %#llx", i,
                    ((const struct sample_record *)sample->record.data)->registers[REGISTER_IP]);
        if (result == WALK_COMPLETE)
            assert_int_equal(count, sample->depth + base);
        complete += result == WALK_COMPLETE;
    }
    print_message("%zu of %zu samples are complete\n", complete, rig->samples.count);
    assert_true(rig->samples.count > 2000);
    return (double)complete / (double)rig->samples.count;
}

/* Sorting with a callback, lazy binding, the vDSO, alloca, printf and a signal handler. Above it
 * are main, two functions of libc and _start. */
static double check_c_program(struct rig *rig, const char *path)
{
    start_program(rig, path, true);
    for (; (word_at(rig, rig->registers.rip) & 0xff) != 0xcc; step(rig))
        record_sample(rig);
    return check_samples(rig, 4);
}

static void every_instruction_unwinds_by_eh_frame(void **state)
{
    assert_true(check_c_program(*state, "build/workloads/cases-plain") == 1);
}

static void a_table_without_an_index_gets_one(void **state)
{
    assert_true(check_c_program(*state, "build/workloads/cases-static") == 1);
}

static void stubs_without_a_table_unwind(void **state)
{
    assert_true(check_c_program(*state, "build/workloads/cases-bare-stubs") == 1);
}

static void debug_frame_stands_in(void **state)
{
    assert_true(check_c_program(*state, "build/workloads/cases-debug-frame") == 1);
}

static void frame_pointers_never_skip_a_caller(void **state)
{
    check_c_program(*state, "build/workloads/cases-pointers");
}

static void code_with_neither_is_cut_and_not_guessed(void **state)
{
    assert_true(check_c_program(*state, "build/workloads/cases-nothing") == 0);
}

/* The runtime's start, while it has one thread. The first instructions jump to rt0_go. */
static void every_instruction_of_go_unwinds(void **state)
{
    struct rig *rig = *state;
    start_program(rig, "build/workloads/split-go", false);
    for (int i = 0; i < 6000; i++, step(rig))
        if (i >= 10)
            record_sample(rig);
    assert_true(check_samples(rig, 0) == 1);
}

static void a_short_copy_cuts_the_stack(void **state)
{
    struct rig *rig = *state;
    start_program(rig, "build/workloads/cases-plain", true);
    record_sample(rig);
    struct bytes whole = rig->samples.items[0].record;
    struct sample_record *record = (void *)whole.data;
    uint64_t all[MAX_DEPTH], some[MAX_DEPTH];
    size_t all_count, count;
    assert_int_equal(unwind(rig, NULL, whole, all, &all_count), WALK_COMPLETE);

    record->stacks[0].missing_pages = UINT64_MAX;
    assert_int_equal(unwind(rig, NULL, whole, some, &count), WALK_STACK_LIMIT);
    record->stacks[0].missing_pages = 0;
    record->stacks[0].size_bytes = 0;
    for (; unwind(rig, NULL, whole, some, &count) == WALK_STACK_LIMIT;
         record->stacks[0].size_bytes += 8)
        assert_true(count < all_count && memcmp(some, all, count * sizeof *some) == 0);
    assert_int_equal(count, all_count);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_instruction_unwinds_by_eh_frame), TEST(a_table_without_an_index_gets_one),
        TEST(stubs_without_a_table_unwind),          TEST(debug_frame_stands_in),
        TEST(frame_pointers_never_skip_a_caller),    TEST(code_with_neither_is_cut_and_not_guessed),
        TEST(every_instruction_of_go_unwinds),       TEST(a_short_copy_cuts_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
