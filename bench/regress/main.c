/* Counts how often seeded regressions are found, and how often unchanged releases raise an alarm.
 * Seeds below 1,000,000 are for tuning, so that those which are reported never were. */
#include <math.h>
#include <stdlib.h>

#include "bench/regress/judge.h"
#include "common/base/flags.h"

#define WANTED_POWER 0.95
#define WANTED_FALSE_ALARMS 0.01

struct config {
    const char *url;
    int64_t seed;
    int64_t count;
    int64_t pods;
    double cores;
    double minutes;
    double increase;
    double noise;
    bool curve;
    bool verbose;
};

static const struct flag flags[] = {
    {"url", FLAG_STRING(struct config, url), NULL,
     "An empty server to send the profiles to. Without it, the statistics run in this process.",
     "URL"},
    {"seed", FLAG_INT(struct config, seed), "7000000", "The first seed."},
    {"count", FLAG_INT(struct config, count), "500",
     "Releases with a change, and as many without."},
    {"pods", FLAG_INT(struct config, pods), "10", "Pods of each version, up to 16."},
    {"cores", FLAG_DOUBLE(struct config, cores), "10", "Busy cores, over all pods."},
    {"minutes", FLAG_DOUBLE(struct config, minutes), "60", "How long each version runs."},
    {"increase", FLAG_DOUBLE(struct config, increase), "0.005", "The size of a change."},
    {"noise", FLAG_DOUBLE(struct config, noise), "1", "Multiplies the fitted noise."},
    {"curve", FLAG_BOOL(struct config, curve), NULL, "Find the size for several amounts of data."},
    {"verbose", FLAG_BOOL(struct config, verbose), NULL, "List the releases that it got wrong."},
};

struct score {
    int count;
    int found; /* With the right function. */
    int covered;
    int with_others;
    int by_share[2][5]; /* Releases and those found, for each 2% that the function had. */
};

static struct score run(const struct config *config, struct client *client,
                        struct world_options options)
{
    struct score score = {0};
    for (; score.count < config->count; score.count++, options.seed++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
        const struct world *world = world_make(&arena, options);
        struct verdict verdict;
        struct err err = {.message = "out of memory"};
        if (!world || !(client ? judge_by_server(&arena, client, world, &verdict, &err)
                               : judge_in_process(&arena, world, &verdict, &err))) {
            flags_print_error("regress", err.message);
            exit(2);
        }
        bool has_others = verdict.findings > verdict.names_culprit;
        int band = MIN((int)(world->culprit_share * 50), 4);
        score.found += verdict.names_culprit;
        score.covered += verdict.covers_increase;
        score.with_others += has_others;
        score.by_share[0][band]++;
        score.by_share[1][band] += verdict.names_culprit;
        if (config->verbose && (has_others || (options.increase > 0 && !verdict.names_culprit)))
            printf("seed %llu: change %d in %s, with %.1f%%: %s %s\n",
                   (unsigned long long)options.seed, world->change, world->names[world->culprit],
                   100 * world->culprit_share, verdict.names_culprit ? "found" : "not found",
                   verdict.other);
    }
    return score;
}

static struct score run_unchanged(const struct config *config, struct client *client,
                                  struct world_options options)
{
    options.seed += (uint64_t)config->count;
    options.increase = 0;
    return run(config, client, options);
}

static bool is_found(struct score score)
{
    return score.found >= WANTED_POWER * score.count;
}

/* Each amount starts from the size that the one before could show. */
static void print_curve(const struct config *config, struct world_options options)
{
    static const double sizes[] = {0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1,  1.25, 1.5, 2,
                                   2.5, 3,    4,   5,   6,   8,   10, 15,   20};
    static const struct {
        uint32_t pods;
        double cores, minutes;
    } amounts[] = {{16, 40, 240}, {10, 10, 60}, {10, 10, 20}, {10, 10, 6},
                   {3, 3, 6},     {3, 1, 6},    {3, 0.2, 6}};
    puts("| Pods | Busy cores | Minutes a side | Samples a side | Size found 95% of the time | "
         "False alarms |\n"
         "|--:|--:|--:|--:|--:|--:|");
    for (size_t i = 0, size = 0; i < COUNT_OF(amounts); i++) {
        options.pods = amounts[i].pods;
        options.cores = amounts[i].cores;
        options.minutes = amounts[i].minutes;
        for (; size < COUNT_OF(sizes); size++) {
            options.increase = sizes[size] / 100;
            if (is_found(run(config, NULL, options)))
                break;
        }
        printf("| %u | %g | %g | %.0f | %s%g%% | %d of %d |\n", options.pods, options.cores,
               options.minutes, options.cores * options.minutes * 6000,
               size < COUNT_OF(sizes) ? "" : "over ", 100 * options.increase,
               run_unchanged(config, NULL, options).with_others, (int)config->count);
        fflush(stdout);
    }
}

static bool print_rates(const struct config *config, struct client *client,
                        struct world_options options)
{
    struct score changed = run(config, client, options);
    printf("Found, with the right function: %d of %d (%.1f%%)\n", changed.found, changed.count,
           100.0 * changed.found / changed.count);
    for (int band = 0; band < 5; band++)
        printf("  in functions of %d to %d%%: %d of %d\n", 2 * band, 2 * band + 2,
               changed.by_share[1][band], changed.by_share[0][band]);
    printf("  whose interval holds the size: %d\n", changed.covered);
    printf("Changed releases in which another function is named: %d\n", changed.with_others);
    fflush(stdout);
    struct score same = run_unchanged(config, client, options);
    printf("Unchanged releases with an alarm: %d of %d (%.2f%%)\n", same.with_others, same.count,
           100.0 * same.with_others / same.count);
    return is_found(changed) && same.with_others <= WANTED_FALSE_ALARMS * same.count;
}

int main(int argc, char **argv)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct config config = {0};
    struct flag_set set = {NULL, flags, COUNT_OF(flags), &config};
    struct flag_program program = {"regress", NULL, "Measures how well regressions are found.",
                                   NULL,      &set, 1};
    struct flag_list arguments;
    int status = flags_parse_or_explain(&arena, &program, argc - 1, argv + 1, &arguments);
    if (status >= 0)
        return status;
    struct client *client = NULL;
    struct err err = {.message = "--pods is from 1 to 16, and --count at least 1"};
    if (config.pods < 1 || config.pods > WORLD_MAX_PODS || config.count < 1 ||
        (config.url && !client_new(&(struct client_options){config.url}, &client, &err))) {
        flags_print_error("regress", err.message);
        return 2;
    }
    struct world_options options = {(uint64_t)config.seed, (uint32_t)config.pods, config.cores,
                                    config.minutes,        config.increase,       config.noise};
    if (config.curve)
        print_curve(&config, options);
    bool met = config.curve || print_rates(&config, client, options);
    client_free(client);
    return !met;
}
