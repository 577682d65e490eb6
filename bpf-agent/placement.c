#include "bpf-agent/placement.h"

#include <ctype.h>

#define CONTAINER_ID_DIGITS 64
#define UUID_BYTES 36
#define STATIC_POD_DIGITS 32

static bool contains(struct bytes text, const char *part)
{
    return bytes_find(text, bytes_of(part)) != SIZE_MAX;
}

/* "pod<UID>" or "kubepods-burstable-pod<UID>.slice", where systemd has _ for -. */
static void take_pod(struct bytes name, char *uid)
{
    size_t mark = bytes_find(name, BYTES("-pod"));
    if (bytes_has_prefix(name, BYTES("pod")))
        name = bytes_slice(name, 3, SIZE_MAX);
    else if (mark != SIZE_MAX && contains(name, "kubepods"))
        name = bytes_slice(name, mark + 4, SIZE_MAX);
    else
        return;
    name = bytes_split(&name, '.');
    if (name.size != UUID_BYTES && name.size != STATIC_POD_DIGITS)
        return;
    for (size_t i = 0; i < name.size; i++)
        if (!isxdigit(name.data[i]) && name.data[i] != '-' && name.data[i] != '_')
            return;
    for (size_t i = 0; i < name.size; i++)
        uid[i] = name.data[i] == '_' ? '-' : (char)name.data[i];
}

/* "<ID>", "docker-<ID>.scope" or "...:cri-containerd:<ID>", but not a container's monitor. */
static struct bytes container_in(struct bytes name)
{
    if (bytes_has_suffix(name, BYTES(".scope")))
        name.size -= strlen(".scope");
    size_t start = name.size;
    while (start && isxdigit(name.data[start - 1]))
        start--;
    return name.size - start == CONTAINER_ID_DIGITS && !contains(name, "conmon")
               ? bytes_slice(name, start, SIZE_MAX)
               : (struct bytes){0};
}

/* Whoever is given a cgroup may name those below it, and a pod may decide a tenant. So the
 * outermost pod and container count, and nothing in a user's own tree is a pod. */
static struct placement read_path(struct bytes path)
{
    struct placement out = {.path = path};
    bool of_user = false;
    while (path.size) {
        struct bytes name = bytes_split(&path, '/');
        of_user |= bytes_has_prefix(name, BYTES("user@"));
        if (!out.pod_uid[0] && !of_user) {
            take_pod(name, out.pod_uid);
            if (out.pod_uid[0]) /* The node may itself be a container. */
                out.container_id = (struct bytes){0};
        }
        if (!out.container_id.size)
            out.container_id = container_in(name);
        if (bytes_has_suffix(name, BYTES(".service")) || bytes_has_suffix(name, BYTES(".scope")))
            out.unit = name;
    }
    if (out.container_id.size || out.pod_uid[0])
        out.unit = (struct bytes){0};
    return out;
}

struct placement placement_of(struct bytes cgroups)
{
    struct placement best = {0};
    int best_rank = -1;
    while (cgroups.size) {
        struct bytes path = bytes_split(&cgroups, '\n');
        bytes_split(&path, ':');
        struct bytes controllers = bytes_split(&path, ':');
        struct placement found = read_path(path);
        /* Under v1 only systemd's own hierarchy has every unit. */
        bool is_systemds = !controllers.size || bytes_equal(controllers, BYTES("name=systemd"));
        int rank = 8 * !!found.pod_uid[0] + 4 * !!found.container_id.size + 2 * !!found.unit.size +
                   is_systemds;
        if (rank > best_rank) {
            best = found;
            best_rank = rank;
        }
    }
    return best;
}
