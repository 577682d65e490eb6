/* log.h: one logfmt line per event, on standard error. Only the edge of a program logs.
 * The message is quoted and escaped, so it may hold users' text. */
#pragma once

#include "common/base/macros.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

/* Lines below `level` are dropped. The default is LOG_LEVEL_INFO. */
void log_set_level(enum log_level level);

/* From now on each line is a JSON object with the same four fields. */
void log_use_json(void);

void log_write(enum log_level level, const char *component, const char *format, ...) PRINTF_LIKE(3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
