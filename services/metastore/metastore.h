/* metastore.h: the index of the bucket, replicated by Raft, and the plan of its upkeep.
 *
 *     routes -> lookup ---------------------------> state (SQLite) <- apply_*
 *            -> records, scheduler, settle -+                           ^
 *     keeper -> standing, rebuild,          +-> core -> consensus (libraft) <- members
 *               retention, orphans ---------'
 */
#pragma once

#include "common/service/service.h"

extern const struct service metastore_service;
