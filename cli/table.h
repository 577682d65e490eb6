/* table.h: aligned columns. Cells are added row by row, and any text is safe in one.
 *
 *     struct table table = table_begin(arena, ">SELF\tFUNCTION");
 *     table_cell(&table, STYLE_PLAIN, "%d", 10);
 *     table_cell(&table, STYLE_PLAIN, "%s", name);
 *     table_put(&table, color, &out);
 *
 * As with a buffer, a refused allocation is remembered: it makes `out` fail. */
#pragma once

#include "cli/terminal.h"
#include "common/base/vec.h"

#define TABLE_MAX_COLUMNS 12

struct table_cell {
    size_t end; /* In the table's text. */
    enum style style;
};

struct table {
    struct buffer text;
    VEC(struct table_cell) cells;
    size_t column_count;
    bool to_the_right[TABLE_MAX_COLUMNS];
};

/* Tabs part the titles. A `>` before one aligns its column to the right. */
struct table table_begin(struct arena *arena, const char *titles);

void table_cell(struct table *table, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* Leaves out the columns that have nothing below their title. */
void table_put(const struct table *table, bool color, struct buffer *out);
