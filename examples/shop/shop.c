/* example-shop URL|:PORT VERSION: a pretend web shop that profiles itself, for `make run` and the
 * compose stack. It pushes to a URL, or waits on a port to be scraped.
 *
 * It serves imaginary requests with about a tenth of a core, and rebuilds its search index once
 * a minute, which shows as a spike. Version 1.1 checks coupons far more slowly than 1.0. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "examples/shop/endpoint.h"
#include "examples/shop/sampler.h"

#define SEND_SECONDS 5
#define REINDEX_PERIOD_SECONDS 60
#define REINDEX_SECONDS 8
#define PAUSE_NS 100000000

/* The sampler names only functions that are exported, and sees only those that are called. */
#define VISIBLE __attribute__((noinline, visibility("default")))

static bool slow_coupons;

/* Stands in for real work. */
static inline __attribute__((always_inline)) void work(int amount)
{
    volatile uint64_t state = 1;
    for (int i = 0; i < amount * 20000; i++)
        state = state * 6364136223846793005U + 1;
}

VISIBLE void decode_json(void)
{
    work(8);
}

VISIBLE void verify_session(void)
{
    work(6);
}

VISIBLE void parse_request(void)
{
    work(3);
    decode_json();
    verify_session();
}

VISIBLE void escape_html(void)
{
    work(10);
}

VISIBLE void compress_reply(void)
{
    work(14);
}

VISIBLE void render_page(void)
{
    work(6);
    escape_html();
    compress_reply();
}

VISIBLE void split_words(void)
{
    work(9);
}

VISIBLE void rank_products(void)
{
    work(36);
}

VISIBLE void handle_search(void)
{
    parse_request();
    split_words();
    rank_products();
    render_page();
}

VISIBLE void compile_pattern(void)
{
    work(70);
}

VISIBLE void apply_coupons(void)
{
    work(4);
    if (slow_coupons)
        compile_pattern();
}

VISIBLE void compute_tax(void)
{
    work(12);
}

VISIBLE void handle_checkout(void)
{
    parse_request();
    apply_coupons();
    compute_tax();
    render_page();
}

VISIBLE void sort_postings(void)
{
    work(240);
}

VISIBLE void rebuild_search_index(void)
{
    for (int i = 0; i < 6; i++)
        split_words();
    sort_postings();
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: example-shop URL|:PORT 1.0|1.1\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    slow_coupons = strcmp(argv[2], "1.0") != 0;
    char name[128];
    snprintf(name, sizeof name, "shop.cpu{version=%s,pod=shop-%s}", argv[2], argv[2]);
    bool scraped = argv[1][0] == ':';
    if (scraped && !endpoint_open(argv[1] + 1))
        return 1;

    sampler_start();
    time_t started = time(NULL);
    for (time_t due = started + 2;;) {
        handle_search();
        handle_checkout();
        if ((time(NULL) - started + REINDEX_PERIOD_SECONDS / 2) % REINDEX_PERIOD_SECONDS <
            REINDEX_SECONDS)
            rebuild_search_index();
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
        if (scraped) {
            endpoint_poll();
        } else if (time(NULL) >= due) {
            sampler_send(argv[1], name);
            due = time(NULL) + SEND_SECONDS;
        }
    }
}
