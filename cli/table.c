#include "cli/table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define GAP 2

static void add_cell(struct table *table, enum style style, struct bytes text)
{
    terminal_put_text(&table->text, text);
    if (!VEC_PUSH(table->text.arena, &table->cells, (struct table_cell){table->text.size, style}))
        table->text.failed = true;
}

struct table table_begin(struct arena *arena, const char *titles)
{
    struct table table = {.text = {.arena = arena}};
    for (struct bytes rest = bytes_of(titles); rest.size;) {
        struct bytes title = bytes_split(&rest, '\t');
        bool right = bytes_has_prefix(title, BYTES(">"));
        assert(table.column_count < TABLE_MAX_COLUMNS);
        table.to_the_right[table.column_count++] = right;
        add_cell(&table, STYLE_BOLD, bytes_slice(title, right, title.size));
    }
    return table;
}

void table_cell(struct table *table, enum style style, const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        table->text.failed = true;
        return;
    }
    add_cell(table, style, (struct bytes){(uint8_t *)text, (size_t)size});
    free(text);
}

static struct bytes cell_text(const struct table *table, size_t cell)
{
    return bytes_slice(buffer_bytes(&table->text), cell ? table->cells.items[cell - 1].end : 0,
                       table->cells.items[cell].end);
}

void table_put(const struct table *table, bool color, struct buffer *out)
{
    if (table->text.failed) {
        out->failed = true;
        return;
    }
    size_t widths[TABLE_MAX_COLUMNS] = {0};
    bool filled[TABLE_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->column_count, width = terminal_width(cell_text(table, i));
        widths[column] = MAX(widths[column], width);
        filled[column] |= i >= table->column_count && width;
    }
    size_t owed = 0; /* Spaces are written only before text, so no line ends in them. */
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->column_count;
        struct bytes text = cell_text(table, i);
        if (filled[column]) {
            size_t padding = widths[column] - terminal_width(text);
            owed += table->to_the_right[column] ? padding : 0;
            if (text.size) {
                buffer_printf(out, "%*s", (int)owed, "");
                terminal_put_styled(out, color, table->cells.items[i].style, text);
                owed = 0;
            }
            owed += GAP + (table->to_the_right[column] ? 0 : padding);
        }
        if (column + 1 == table->column_count) {
            buffer_byte(out, '\n');
            owed = 0;
        }
    }
}
