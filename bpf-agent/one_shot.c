#include "bpf-agent/one_shot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf-agent/agent_metrics.h"
#include "bpf-agent/naming.h"
#include "common/base/compress.h"
#include "common/base/log.h"
#include "common/base/units.h"
#include "common/formats/pprof_write.h"

#define SUFFIX ".pb.gz"

struct output {
    char path[PATH_MAX];
    int fd; /* -1 for a kind that is not sampled. */
};

/* A file is opened while the agent may still write anywhere, and emptied only once there is
 * something to put in it. */
static bool open_outputs(const char *path, bool has_off_cpu, struct output *outputs,
                         struct err *err)
{
    size_t stem =
        strlen(path) - (bytes_has_suffix(bytes_of(path), BYTES(SUFFIX)) ? strlen(SUFFIX) : 0);
    snprintf(outputs[SAMPLE_ON_CPU].path, PATH_MAX, "%s", path);
    snprintf(outputs[SAMPLE_OFF_CPU].path, PATH_MAX, "%.*s.off-cpu" SUFFIX, (int)stem, path);
    for (size_t kind = 0; kind < (has_off_cpu ? SAMPLE_KIND_COUNT : 1); kind++) {
        outputs[kind].fd = open(outputs[kind].path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (outputs[kind].fd < 0)
            return err_set(err, ERR_IO, "--output: cannot write %s: %s", outputs[kind].path,
                           strerror(errno));
    }
    return true;
}

static bool write_all(const struct output *output, struct bytes rest, struct err *err)
{
    struct stat status;
    bool written = fstat(output->fd, &status) == 0 &&
                   (!S_ISREG(status.st_mode) || ftruncate(output->fd, 0) == 0);
    while (written && rest.size) {
        ssize_t size = write(output->fd, rest.data, rest.size);
        written = size > 0;
        rest = bytes_slice(rest, (size_t)size, SIZE_MAX);
    }
    return written || err_set(err, ERR_IO, "cannot write %s: %s", output->path, strerror(errno));
}

static bool add_hex_label(struct arena *arena, struct labels *labels, struct bytes name,
                          struct bytes id)
{
    static const uint8_t none[16];
    if (memcmp(id.data, none, id.size) == 0)
        return true;
    char *text = arena_alloc(arena, 2 * id.size + 1);
    if (text)
        bytes_to_hex(id, text);
    return text && labels_with(arena, *labels, name, bytes_of(text), labels);
}

static bool labels_of(struct arena *arena, const struct batch *batch, const struct sample *sample,
                      struct bytes executable, struct labels *out)
{
    *out = batch->label_sets.sets.items[sample->label_set];
    const struct sample_extra *extra = sample->extra ? &batch->extras.items[sample->extra] : NULL;
    return labels_with(arena, *out, BYTES("executable"), executable, out) &&
           (!extra || (add_hex_label(arena, out, BYTES("span_id"), INTERN_KEY(extra->span_id)) &&
                       add_hex_label(arena, out, BYTES("trace_id"), INTERN_KEY(extra->trace_id))));
}

static bool write_kind(struct arena *arena, struct interval *interval, enum sample_kind kind,
                       const struct output *output, struct err *err)
{
    struct batch *batch = &interval->batch;
    struct stack_set set = {0};
    VEC(struct labels) labels = {0};
    VEC_EACH(process, &interval->processes) {
        const struct profile *profile = process->profiles[kind];
        const char *slash = strrchr(process->facts.executable, '/');
        uint32_t name;
        if (!symbols_string(&batch->symbols, bytes_of(slash ? slash + 1 : ""), &name))
            return arena_error(&interval->arena, err);
        for (size_t i = 0; profile && i < profile->samples.count; i++) {
            const struct sample *sample = &profile->samples.items[i];
            struct labels own;
            if (!labels_of(arena, batch, sample, symbols_text(&batch->symbols, name), &own) ||
                !VEC_PUSH(arena, &labels, own) ||
                !VEC_PUSH(arena, &set.samples,
                          (struct stack_value){sample->stack, *profile_values(profile, i)}))
                return arena_error(arena, err);
        }
    }
    set.symbols = batch->symbols;
    struct pprof_header header = {interval_type(kind), interval->time_ns, interval->duration_ns,
                                  kind == SAMPLE_ON_CPU ? interval->period_ns : 0, labels.items};
    struct buffer plain = {arena};
    struct bytes packed;
    return pprof_write(&plain, &set, &header, err) &&
           compress_gzip(arena, buffer_bytes(&plain), GZIP_DEFAULT, &packed, err) &&
           write_all(output, packed, err);
}

static bool write_outputs(struct profiler *profiler, const struct output *outputs, struct err *err)
{
    struct interval *interval = profiler_take(profiler);
    if (!interval)
        return err_set(err, ERR_OVERLOADED, "out of memory; raise --memory-limit");
    struct profiler_budgets *budgets = profiler_budgets(profiler);
    /* Naming and writing take turns, so each may have the memory of both. */
    struct budget both = {budgets->naming.limit_bytes + budgets->output.limit_bytes};
    struct naming naming = {&both, .reads_dwarf = true};
    bool written = naming_run(&naming, interval, err);
    naming_release(&naming);
    for (enum sample_kind kind = 0; written && kind < SAMPLE_KIND_COUNT; kind++) {
        SCOPED_ARENA struct arena arena = arena_with_budget(&both, SIZE_MAX);
        written = outputs[kind].fd < 0 || write_kind(&arena, interval, kind, &outputs[kind], err);
    }
    interval_free(interval);
    return written;
}

static void log_totals(struct profiler_totals totals, const char *path)
{
    log_info("agent", "wrote %s: %" PRIu64 " samples, %" PRIu64 " cut, %" PRIu64 " lost", path,
             totals.samples, totals.cut, totals.lost);
    for (enum walk_result result = WALK_COMPLETE + 1; result < WALK_RESULT_COUNT; result++) {
        const char *reason = walk_result_name(result);
        double count = metric_value(&agent_metrics[AGENT_CUT_STACKS], METRIC_LABELS(reason));
        if (count > 0)
            log_info("agent", "%.0f stacks are cut for the reason %s", count, reason);
    }
    if (totals.lost)
        log_warn("agent", "samples were lost; lower --frequency or raise --memory-limit");
}

static bool sample_until_done(struct profiler *profiler, struct target *target, int64_t duration_ns,
                              struct err *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        return err_set(err, ERR_IO, "cannot wait for signals: %s", strerror(errno));
    bool released = target_release(target, err);
    if (released && target->kind != TARGET_CHILDREN)
        log_info("agent", "sampling; Ctrl-C ends it");
    for (int64_t start_ns = clock_monotonic_ns();
         released && !target_has_ended(target) &&
         (!duration_ns || clock_monotonic_ns() - start_ns < duration_ns);) {
        struct signalfd_siginfo got;
        if (!profiler_poll(profiler, fd) || read(fd, &got, sizeof got) != sizeof got)
            continue;
        /* A terminal has told the command already. What it does on its way out is sampled too. */
        if (target->kind != TARGET_CHILDREN ||
            (got.ssi_code != SI_KERNEL && !target_signal(target, (int)got.ssi_signo)))
            break;
    }
    close(fd);
    profiler_stop(profiler);
    return released;
}

bool one_shot_run(const struct profiler_options *options, const char *path, int64_t duration_ns,
                  struct err *err)
{
    struct profiler *profiler;
    if (!profiler_new(options, &profiler, err))
        return false;
    struct output outputs[SAMPLE_KIND_COUNT] = {{.fd = -1}, {.fd = -1}};
    bool done = open_outputs(path, profiler_has_sources(profiler), outputs, err) &&
                profiler_drop_privileges(profiler, err) &&
                sample_until_done(profiler, options->target, duration_ns, err) &&
                write_outputs(profiler, outputs, err);
    for (size_t kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
        if (outputs[kind].fd >= 0 && close(outputs[kind].fd) != 0 && done)
            done = err_set(err, ERR_IO, "cannot write %s: %s", outputs[kind].path, strerror(errno));
    if (done)
        log_totals(profiler_totals(profiler), path);
    profiler_free(profiler);
    return done;
}
