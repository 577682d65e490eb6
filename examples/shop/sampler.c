#include "examples/shop/sampler.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#define MAX_STACKS 2048
#define MAX_DEPTH 32
#define HANDLER_FRAMES 2 /* on_tick() and the kernel's way back from it. */

static struct stack {
    void *frames[MAX_DEPTH];
    int depth;
} stacks[MAX_STACKS];
static volatile sig_atomic_t stack_count;
static volatile sig_atomic_t paused;
static time_t since;

static void on_tick(int number)
{
    if (paused || stack_count == MAX_STACKS)
        return;
    stacks[stack_count].depth = backtrace(stacks[stack_count].frames, MAX_DEPTH);
    stack_count++;
}

void sampler_start(void)
{
    /* The first call loads the unwinder, which must not happen in a signal handler. */
    backtrace(stacks[0].frames, 1);
    since = time(NULL);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    struct timeval period = {0, 1000000 / SAMPLER_RATE_HZ};
    setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL);
}

/* Writes the names from main() to the leaf, and returns how many. */
static int name_frames(const struct stack *stack, const char *names[MAX_DEPTH])
{
    int count = 0;
    for (int at = stack->depth - 1; at >= HANDLER_FRAMES; at--) {
        Dl_info place;
        if (dladdr(stack->frames[at], &place) && place.dli_sname &&
            (count || strcmp(place.dli_sname, "main") == 0))
            names[count++] = place.dli_sname;
    }
    return count;
}

void sampler_take(void (*visit)(void *data, const char *const *names, int count), void *data)
{
    paused = true;
    for (int i = 0; i < stack_count && visit; i++) {
        const char *names[MAX_DEPTH];
        int count = name_frames(&stacks[i], names);
        if (count)
            visit(data, names, count);
    }
    stack_count = 0;
    paused = false;
}

/* One line for each sample: "main;handle_search;rank_products 1". */
static void write_folded(void *out, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%s", names[i], i + 1 < count ? ";" : " 1\n");
}

static bool post(const char *server_url, const char *name, const char *body, time_t until)
{
    CURL *curl = curl_easy_init();
    char *escaped = curl_easy_escape(curl, name, 0);
    char url[1024];
    snprintf(url, sizeof url, "%s/ingest?format=folded&sampleRate=%d&from=%ld&until=%ld&name=%s",
             server_url, SAMPLER_RATE_HZ, (long)since, (long)until, escaped);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 10L);
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK)
        fprintf(stderr, "example-shop: sending a profile: %s\n", curl_easy_strerror(code));
    curl_free(escaped);
    curl_easy_cleanup(curl);
    return code == CURLE_OK;
}

bool sampler_send(const char *server_url, const char *name)
{
    char *body = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&body, &size);
    if (!out)
        return false;
    sampler_take(write_folded, out);
    time_t now = time(NULL);
    bool sent = fclose(out) == 0 && (size == 0 || post(server_url, name, body, now));
    free(body);
    since = now;
    return sent;
}
