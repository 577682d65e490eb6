/* Each of the scraper's readers gets the input: as a profile, a configuration, a list of targets
 * and what an API server says. A profile that is scraped twice has gained nothing. */
#include <assert.h>

#include "scraper/convert.h"
#include "scraper/endpoint.h"
#include "scraper/kubernetes_labels.h"

static void scrape_twice(struct arena *arena, struct bytes in)
{
    struct profile_config config = {.cumulative = true};
    struct history history = {0};
    struct batch batch;
    struct err err;
    for (int i = 0; i < 2 && batch_init(&batch, arena); i++) {
        struct conversion conversion = {in, &config, "memory", .limit_bytes = MIB};
        if (convert_scrape(&conversion, &history, &batch, &err))
            assert(!conversion.restarted && conversion.changed_count == 0);
    }
    history_clear(&history, NULL);
}

static void make_endpoints(struct arena *arena, const struct job *job, const members *found)
{
    struct endpoint_rules rules = {.tenant = ""};
    struct endpoint endpoint;
    struct err err;
    for (size_t i = 0; i < MIN(found->count, 4) && job->profiles.count; i++)
        if (endpoint_make(arena, &rules, job, job->profiles.items, found->items[i], &endpoint,
                          &err) == ENDPOINT_ACTIVE)
            assert(!strpbrk(endpoint.url, "@ \r\n"));
}

static void configure(struct arena *arena, struct bytes in)
{
    struct config *config;
    struct err err;
    if (bytes_find(in, BYTES("kubeconfig_file")) != SIZE_MAX || /* It would open any file. */
        !config_load(in, "parca.yaml", (struct flag_list){0}, &config, &err))
        return;
    VEC_EACH(job, &config->jobs)
        VEC_EACH(source, &job->sources)
            if (source->kind == &source_static)
                make_endpoints(arena, job, source->settings);
    config_release(config);
}

static json_t *get_itself(void *data, enum kube_role role, uint64_t key)
{
    return json_incref(data);
}

static void ignore_change(void *data, uint64_t key)
{
}

static void discover(struct arena *arena, struct bytes in)
{
    struct profile_config profile = {"memory", "/heap"};
    struct job job = {.name = "job", .scheme = "http", .profiles = {&profile, 1}};
    struct kube_store store = {.on_change = ignore_change};
    struct bytes next;
    struct err err;
    members found = {0};
    if (source_read_groups(arena, in, (struct labels){0}, &found, &err))
        make_endpoints(arena, &job, &found);
    if (kube_store_take_page(&store, arena, in, &next, &err) ||
        kube_store_take_event(&store, in, &err)) {
        KEYED_EACH(struct keyed_entry, entry, &store.objects) {
            json_t *object = kube_store_get(&store, entry->key);
            for (enum kube_role role = 0; role < KUBE_ROLES; role++)
                if (kubernetes_members(arena, role, object,
                                       (struct kube_neighbours){get_itself, object}, &found))
                    make_endpoints(arena, &job, &found);
            json_decref(object);
        }
    }
    kube_store_clear(&store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct bytes in = {data, size};
    scrape_twice(&arena, in);
    configure(&arena, in);
    discover(&arena, in);
    return 0;
}
