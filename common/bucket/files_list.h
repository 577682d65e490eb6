/* files_list.h: one page of the keys below a folder, in memory that does not grow with it. */
#pragma once

#include <sys/stat.h>

#include "common/bucket/driver.h"

bool files_list(int root_fd, struct listing *listing, struct err *err) MUST_USE;

static inline struct bucket_entry files_entry(const char *key, const struct stat *status)
{
    return (struct bucket_entry){key, (uint64_t)status->st_size,
                                 status->st_mtim.tv_sec * NS_PER_SECOND + status->st_mtim.tv_nsec};
}
