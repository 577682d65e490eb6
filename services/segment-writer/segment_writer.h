/* segment_writer.h: takes encoded datasets from distributors, and answers once they are in the
 * bucket and in the metastore's index. It decodes nothing and keeps nothing on its own disk. */
#pragma once

#include "common/service/service.h"

extern const struct service segment_writer_service;
