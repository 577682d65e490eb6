/* compaction_worker.h: the service that runs the metastore's jobs and deletes dead objects. */
#pragma once

#include "common/service/service.h"

extern const struct service compaction_worker_service;
