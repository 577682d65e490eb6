#include "common/net/router.h"

#include <pthread.h>

static pthread_mutex_t mounting = PTHREAD_MUTEX_INITIALIZER;

static bool allows(const struct route *route, struct bytes method)
{
    if (bytes_equal(method, BYTES("HEAD")))
        method = BYTES("GET");
    for (struct bytes rest = bytes_of(route->methods); rest.size;)
        if (bytes_equal(bytes_trim(bytes_split(&rest, ',')), method))
            return true;
    return false;
}

static bool clash(const struct route *a, const struct route *b)
{
    if (strcmp(a->path, b->path) != 0)
        return false;
    for (struct bytes rest = bytes_of(a->methods); rest.size;)
        if (allows(b, bytes_trim(bytes_split(&rest, ','))))
            return true;
    return false;
}

static bool check_free(const struct router *router, const struct mount *mount, struct err *err)
{
    if (router->count == ROUTER_MAX_MOUNTS)
        return err_set(err, ERR_LIMIT, "more than %d tables of routes", ROUTER_MAX_MOUNTS);
    for (size_t i = 0; i < mount->route_count; i++) {
        const struct route *route = &mount->routes[i];
        for (size_t m = 0; m <= router->count; m++) {
            const struct mount *other = m < router->count ? &router->mounts[m].mount : mount;
            for (size_t k = 0; k < (other == mount ? i : other->route_count); k++)
                if (clash(route, &other->routes[k]))
                    return err_set(err, ERR_EXISTS, "%s %s is served twice", route->methods,
                                   route->path);
        }
    }
    return true;
}

bool router_mount(struct router *router, const struct mount *mount, struct err *err)
{
    pthread_mutex_lock(&mounting);
    bool ok = check_free(router, mount, err);
    if (ok) {
        struct mounted *mounted = &router->mounts[router->count];
        size_t budget_bytes = mount->budget ? mount->budget->limit_bytes : SIZE_MAX;
        mounted->mount = *mount;
        gate_init(&mounted->gate, mount->bodies_bytes ? mount->bodies_bytes : budget_bytes / 3);
        router->count++;
    }
    pthread_mutex_unlock(&mounting);
    return ok;
}

/* How well the path fits: 0 for not at all. */
static size_t fit(const struct route *route, struct bytes path)
{
    struct bytes pattern = bytes_of(route->path);
    if (!bytes_has_suffix(pattern, BYTES("*")))
        return bytes_equal(pattern, path) ? SIZE_MAX : 0;
    return bytes_has_prefix(path, bytes_slice(pattern, 0, pattern.size - 1)) ? pattern.size : 0;
}

static bool reaches(enum reach reach, const struct route *route)
{
    if (reach == REACH_METRICS)
        return strcmp(route->path, "/metrics") == 0;
    return reach == REACH_ALL || route->access != ACCESS_INTERNAL;
}

bool router_find(struct router *router, const char *method, struct bytes path, enum reach reach,
                 struct match *out)
{
    size_t best = 0;
    for (size_t m = 0, count = router->count; m < count; m++) {
        const struct mount *mount = &router->mounts[m].mount;
        for (size_t i = 0; i < mount->route_count; i++) {
            const struct route *route = &mount->routes[i];
            size_t score = fit(route, path);
            if (!score || score < best || !reaches(reach, route))
                continue;
            bool allowed = allows(route, bytes_of(method));
            if (score > best || allowed)
                *out = (struct match){&router->mounts[m], route, allowed};
            best = score;
        }
    }
    /* A catch-all for pages does not turn every other unknown call into "wrong method". */
    return best == SIZE_MAX || (best && out->method_allowed);
}
