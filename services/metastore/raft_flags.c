#include "services/metastore/raft_flags.h"

#include <stdlib.h>

/* libraft cuts an address at its first colon, so it cannot take an IPv6 literal. */
bool raft_flags_is_address(const char *text)
{
    struct bytes rest = bytes_of(text);
    int64_t port;
    return rest.size <= CONSENSUS_ADDRESS_MAX_BYTES && bytes_split(&rest, ':').size &&
           bytes_to_i64(rest, &port) && port > 0 && port <= UINT16_MAX;
}

static bool read_peer(const char *text, struct consensus_peer *out, struct err *err)
{
    struct bytes rest = bytes_of(text);
    int64_t slot;
    if (!bytes_to_i64(bytes_split(&rest, '='), &slot) || slot < 1 || slot > UINT16_MAX ||
        !rest.size || !raft_flags_is_address((const char *)rest.data))
        return err_set(err, ERR_INVALID,
                       "--raft-peers: \"%.100s\" is not ID=host:port, with an ID from 1 to 65535 "
                       "and a name or an IPv4 address",
                       text);
    *out = (struct consensus_peer){(uint16_t)slot, (const char *)rest.data};
    return true;
}

static int by_slot(const void *left, const void *right)
{
    return COMPARE(((const struct consensus_peer *)left)->slot,
                   ((const struct consensus_peer *)right)->slot);
}

static bool read_peers(struct flag_list list, struct consensus_config *out, struct err *err)
{
    if (list.count > CONSENSUS_MAX_PEERS)
        return err_set(err, ERR_INVALID, "--raft-peers lists at most %d replicas",
                       CONSENSUS_MAX_PEERS);
    for (size_t i = 0; i < list.count; i++) {
        if (!read_peer(list.items[i], &out->peers[i], err))
            return false;
        for (size_t j = 0; j < i; j++)
            if (out->peers[j].slot == out->peers[i].slot ||
                bytes_equal(bytes_of(out->peers[j].address), bytes_of(out->peers[i].address)))
                return err_set(err, ERR_INVALID,
                               "--raft-peers: \"%.100s\" repeats an ID or an address",
                               list.items[i]);
    }
    out->peer_count = list.count;
    qsort(out->peers, out->peer_count, sizeof *out->peers, by_slot);
    return true;
}

bool raft_flags_read(const struct raft_flags *flags, uint16_t *slot, struct consensus_config *out,
                     struct err *err)
{
    if (!read_peers(flags->peers, out, err))
        return false;
    if (flags->id > UINT16_MAX || (!flags->id && out->peer_count > 1))
        return err_set(err, ERR_INVALID, "--raft-id must be this replica's ID, from 1 to 65535");
    *slot = flags->id ? (uint16_t)flags->id : out->peer_count ? out->peers[0].slot : 1;
    const struct consensus_peer *own =
        bsearch(&(struct consensus_peer){*slot}, out->peers, out->peer_count, sizeof *own, by_slot);
    if (out->peer_count && !own)
        return err_set(err, ERR_INVALID, "--raft-peers does not list --raft-id %u", *slot);
    const char *listen = flags->listen ? flags->listen : own ? own->address : "";
    snprintf(out->listen, sizeof out->listen, "%s%s", listen[0] == ':' ? "0.0.0.0" : "", listen);
    if (flags->listen && !raft_flags_is_address(out->listen))
        return err_set(err, ERR_INVALID, "--raft-listen: \"%.100s\" is not host:port",
                       flags->listen);
    out->auto_join = flags->auto_join;
    if (out->peer_count <= 1)
        out->listen[0] = '\0';
    return true;
}
