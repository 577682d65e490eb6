/* show.h: the pieces that the query commands' output is made of. */
#pragma once

#include "cli/query/query.h"
#include "cli/table.h"

/* The unit of a type, which may be NULL. */
const char *show_unit(const Api__ProfileType *type);

/* A line such as "cpu: 3.20 min, 0.053 cores, 2026-01-31 10:00:00 to 11:00:00 UTC". */
void show_summary(struct query *query, const char *prefix, const Api__Summary *summary);

/* "2026-01-31 10:00:00", with milliseconds if `fine`. In the query's arena. */
const char *show_time(struct query *query, int64_t time_ns, bool fine);

/* Two cells: a value, and its share of the whole. */
void show_share(struct table *table, int64_t value, int64_t whole, const char *unit);

/* A cell with a Summary's rate, which is empty for a type that has none. */
void show_rate(struct table *table, double rate, const Api__ProfileType *type);

/* A cell that draws the values, in at most `width` columns. */
void show_sparkline(struct table *table, const int64_t *values, size_t count, size_t width);

/* A cell with the change as a percentage, or "new" or "gone". */
void show_change(struct table *table, double before, double after);

/* Appends the table, and a line about the rows of `all` that it lacks. */
void show_table(struct query *query, const struct table *table, size_t listed, size_t all);

/* {"name","self","total"} */
void show_function_json(struct buffer *out, const char *key, const Api__Function *function);

/* The key "functions", with an array of those. */
void show_functions_json(struct buffer *out, Api__Function *const *functions, size_t count);

/* The keys "type" and "unit". */
void show_type_json(struct buffer *out, const Api__ProfileType *type);
