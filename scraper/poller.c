#include "scraper/poller.h"

#include <stdlib.h>

#include "common/base/hash.h"

struct poller {
    struct source *source; /* NULL once it is stopped. */
    struct config *origin;
    const void *settings;
    struct loop *loop;
    poller_look look;
    int64_t period_ns;
    struct timer timer;
    struct pool_task task;
    struct survey survey;
    bool complete;
};

static void on_due(void *data);
static void on_pool(void *data);
static void on_looked(void *data);

struct finding *survey_add(struct survey *survey, const char *name)
{
    if (VEC_PUSH(&survey->arena, &survey->findings,
                 (struct finding){hash_bytes(bytes_of(name), 0)}))
        return &survey->findings.items[survey->findings.count - 1];
    arena_error(&survey->arena, &survey->err);
    return NULL;
}

static void poller_free(struct poller *poller)
{
    arena_release(&poller->survey.arena);
    config_release(poller->origin);
    free(poller);
}

static void on_due(void *data)
{
    struct poller *poller = data;
    poller->task = (struct pool_task){on_pool, poller};
    pool_post(poller->source->pool, &poller->task);
}

static void on_pool(void *data)
{
    struct poller *poller = data;
    poller->complete = poller->look(poller->settings, &poller->survey);
    poller->task = (struct pool_task){on_looked, poller};
    loop_post(poller->loop, &poller->task);
}

static void on_looked(void *data)
{
    struct poller *poller = data;
    struct survey *survey = &poller->survey;
    struct source *source = poller->source;
    if (!source) {
        poller_free(poller);
        return;
    }
    if (!survey->unchanged)
        source_report(source, survey->err.code ? &survey->err : NULL);
    if (!survey->unchanged && poller->complete) {
        VEC_EACH(finding, &survey->findings) {
            if (finding->failed)
                source_keep(source, finding->key);
            else
                source_put(source, finding->key, &finding->found);
        }
        source_sweep(source);
    }
    arena_release(&survey->arena);
    *survey = (struct survey){survey->arena, .memo = {survey->memo[0], survey->memo[1]}};
    timer_start(poller->loop, &poller->timer, poller->period_ns / NS_PER_MS, on_due, poller);
}

bool poller_start(struct source *source, poller_look look, int64_t period_ns, struct err *err)
{
    struct poller *poller = source->state = malloc(sizeof *poller);
    if (!poller)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *poller = (struct poller){
        .source = source,
        .origin = config_hold(source->origin),
        .settings = source->settings,
        .loop = source->loop,
        .look = look,
        .period_ns = period_ns,
        .survey.arena = arena_with_budget(source->budget, source->budget->limit_bytes / 2),
    };
    on_due(poller);
    return true;
}

void poller_stop(struct source *source)
{
    struct poller *poller = source->state;
    poller->source = NULL;
    if (timer_cancel(poller->loop, &poller->timer))
        poller_free(poller);
}
