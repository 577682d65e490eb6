#include "bpf-agent/continuous.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bpf-agent/agent_metrics.h"
#include "bpf-agent/naming.h"
#include "bpf-agent/report.h"
#include "common/base/log.h"
#include "common/base/units.h"

#define STALLED_NS (30 * NS_PER_SECOND)

struct continuous {
    struct continuous_options options;
    struct report *report;
    struct naming naming;
    int stop_fd;
    pthread_t sampling_thread;
    pthread_t reporting_thread;
    _Atomic int64_t polled_ns;
    uint64_t samples_handed;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct interval *handed; /* Until the reporting thread is done with it. */
    uint64_t handed_samples;
    bool finished;
};

static void *run_reporting(void *data)
{
    struct continuous *self = data;
    pthread_mutex_lock(&self->lock);
    while (self->handed || !self->finished) {
        struct interval *interval = self->handed;
        if (!interval) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        struct err err;
        if (naming_run(&self->naming, interval, &err)) {
            report_interval(self->report, interval);
        } else {
            log_warn("agent", "an interval is lost: %s", err.message);
            metric_add(&agent_metrics[AGENT_LOST_SAMPLES], (double)self->handed_samples,
                       METRIC_LABELS("memory"));
        }
        interval_free(interval);
        pthread_mutex_lock(&self->lock);
        self->handed = NULL;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* While the previous interval is being reported, the present one simply gets longer. */
static bool hand_over(struct continuous *self, bool last)
{
    pthread_mutex_lock(&self->lock);
    while (last && self->handed)
        pthread_cond_wait(&self->changed, &self->lock);
    bool handed = !self->handed && (self->handed = profiler_take(self->options.profiler));
    if (handed) {
        uint64_t samples = profiler_totals(self->options.profiler).samples;
        self->handed_samples = samples - self->samples_handed;
        self->samples_handed = samples;
    }
    self->finished = last;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return handed;
}

static void *run_sampling(void *data)
{
    struct continuous *self = data;
    const struct continuous_options *options = &self->options;
    int64_t start_ns = clock_monotonic_ns(), due_ns = start_ns + options->interval_ns;
    while (!profiler_poll(options->profiler, self->stop_fd)) {
        int64_t now_ns = clock_monotonic_ns();
        self->polled_ns = now_ns;
        if (target_has_ended(options->target) ||
            (options->duration_ns && now_ns - start_ns >= options->duration_ns)) {
            kill(getpid(), SIGTERM);
            break;
        }
        if ((now_ns >= due_ns || profiler_is_full(options->profiler)) && hand_over(self, false))
            due_ns = now_ns + options->interval_ns;
    }
    profiler_stop(options->profiler);
    hand_over(self, true);
    return NULL;
}

bool continuous_start(const struct service_context *context,
                      const struct continuous_options *options, struct continuous **out,
                      struct err *err)
{
    struct continuous *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    struct profiler_budgets *budgets = profiler_budgets(options->profiler);
    *self = (struct continuous){
        .options = *options,
        .naming = {&budgets->naming},
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .polled_ns = clock_monotonic_ns(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    *out = self; /* After a failure the process exits. */
    if (!report_new(context, options->report_config, &budgets->output, &self->report, err) ||
        !target_release(options->target, err))
        return false;
    if (self->stop_fd < 0 ||
        (errno = pthread_create(&self->reporting_thread, NULL, run_reporting, self)) ||
        (errno = pthread_create(&self->sampling_thread, NULL, run_sampling, self)))
        return err_set(err, ERR_IO, "cannot start a thread: %s", strerror(errno));
    return true;
}

bool continuous_ready(struct continuous *self, struct err *why)
{
    int64_t silent_ns = clock_monotonic_ns() - self->polled_ns;
    return silent_ns < STALLED_NS ||
           err_set(
               why, ERR_UNAVAILABLE,
               "sampling has been held up for %s, perhaps by a file system that does not answer",
               DURATION_TEXT(silent_ns));
}

void continuous_stop(struct continuous *self)
{
    eventfd_write(self->stop_fd, 1);
    pthread_join(self->sampling_thread, NULL);
    pthread_join(self->reporting_thread, NULL);
    report_free(self->report);
    naming_release(&self->naming);
    close(self->stop_fd);
    free(self);
}
