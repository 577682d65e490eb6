/* raft_flags.h: --raft-id, --raft-listen and --raft-peers. */
#pragma once

#include "common/base/flags.h"
#include "services/metastore/consensus.h"

struct raft_flags {
    int64_t id; /* 0 if it was not given. */
    const char *listen;
    struct flag_list peers;
    bool auto_join;
};

/* Whether it is a host:port that Raft can dial. */
bool raft_flags_is_address(const char *text);

/* Fills out->listen and out->peers, which are sorted and borrow the flags. Fails with ERR_INVALID.
 */
bool raft_flags_read(const struct raft_flags *flags, uint16_t *slot, struct consensus_config *out,
                     struct err *err) MUST_USE;
