#include "common/block/cursor.h"

#include "common/block/rows.h"

void cursor_init(struct cursor *cursor, struct arena *arena, const struct dataset *dataset,
                 const uint8_t *wants, size_t ahead_bytes)
{
    *cursor = (struct cursor){.dataset = dataset,
                              .wants = wants,
                              .ahead_bytes = ahead_bytes,
                              .rankings_arena = arena_child(arena),
                              .arena = arena_child(arena)};
    for (size_t i = 0; i < CHUNK_PAGES; i++)
        cursor->windows[i].arena = arena_child(arena);
}

static void close_chunk(struct cursor *cursor)
{
    arena_release(&cursor->arena);
    cursor->rows = NULL;
    cursor->samples_open = false;
}

void cursor_release(struct cursor *cursor)
{
    close_chunk(cursor);
    for (size_t i = 0; i < CHUNK_PAGES; i++)
        page_window_release(&cursor->windows[i]);
    arena_release(&cursor->rankings_arena);
    cursor->rankings = NULL;
}

static bool fetch(struct cursor *cursor, enum chunk_page kind, struct bytes *out, struct err *err)
{
    const struct dataset *dataset = cursor->dataset;
    struct page page = dataset->chunks.items[cursor->chunk].pages[kind];
    enum chunk_want needed = kind == CHUNK_ROWS ? WANT_ROWS : WANT_SAMPLES;
    uint64_t until = 0;
    bool missing = !page_is_at_hand(&cursor->windows[kind], page);
    for (size_t i = cursor->chunk + 1; missing && i < dataset->chunks.count; i++)
        if ((!cursor->wants || cursor->wants[i] >= needed) &&
            !page_read_along(page, dataset->chunks.items[i].pages[kind], cursor->ahead_bytes,
                             &until))
            break;
    return page_fetch(&cursor->windows[kind], dataset, page, until, out, err);
}

bool cursor_open(struct cursor *cursor, size_t chunk, struct err *err)
{
    if (cursor->rows && cursor->chunk == chunk)
        return true;
    close_chunk(cursor);
    cursor->chunk = chunk;
    struct bytes page;
    struct row *rows;
    if (!fetch(cursor, CHUNK_ROWS, &page, err) ||
        !rows_read(&cursor->arena, cursor->dataset, &cursor->dataset->chunks.items[chunk], page,
                   &rows, err))
        return false;
    cursor->rows = rows;
    return true;
}

/* Gives NULL for a group without one. */
static bool find_ranking(struct cursor *cursor, uint32_t group, bool with_variants,
                         const struct ranking **out, struct err *err)
{
    const struct dataset *dataset = cursor->dataset;
    struct arena *arena = &cursor->rankings_arena;
    struct page place = dataset->groups.items[group].ranking;
    *out = NULL;
    if (!place.size)
        return true;
    if (!cursor->rankings &&
        !(cursor->rankings = ARENA_ARRAY(arena, struct ranking, dataset->groups.count)))
        return arena_error(arena, err);
    *out = &cursor->rankings[group];
    if (with_variants ? (*out)->variants : (*out)->nodes)
        return true;

    __attribute__((cleanup(page_window_release))) struct page_window window = {arena_child(arena)};
    struct bytes page;
    struct ranking ranking;
    if (!page_fetch(&window, dataset, place, 0, &page, err) ||
        !ranking_read(arena, dataset, page, with_variants, &ranking, err))
        return false;
    cursor->rankings[group] = ranking;
    return true;
}

static bool open_samples(struct cursor *cursor, unsigned parts, struct err *err)
{
    uint32_t group = cursor->dataset->chunks.items[cursor->chunk].group;
    const struct ranking *ranking;
    struct bytes pages[CHUNK_PAGES] = {0};
    cursor->next_row = 0;
    cursor->samples_open =
        find_ranking(cursor, group, parts & SAMPLES_VARIANTS, &ranking, err) &&
        fetch(cursor, CHUNK_SAMPLES, &pages[CHUNK_SAMPLES], err) &&
        (!(parts & SAMPLES_VARIANTS) ||
         fetch(cursor, CHUNK_VARIANTS, &pages[CHUNK_VARIANTS], err)) &&
        (!(parts & SAMPLES_EXTRAS) || fetch(cursor, CHUNK_EXTRAS, &pages[CHUNK_EXTRAS], err)) &&
        sample_reader_open(&cursor->samples, &cursor->arena, cursor->dataset, group, ranking, parts,
                           pages, err);
    return cursor->samples_open;
}

bool cursor_samples(struct cursor *cursor, uint32_t row, unsigned parts, struct sample_space *space,
                    struct samples *out, struct err *err)
{
    if ((!cursor->samples_open || row < cursor->next_row) && !open_samples(cursor, parts, err))
        return false;
    for (; cursor->next_row < row; cursor->next_row++)
        if (!sample_reader_skip(&cursor->samples, cursor->rows[cursor->next_row].sample_count, err))
            return false;
    cursor->next_row++;
    return sample_reader_next(&cursor->samples, cursor->rows[row].sample_count,
                              cursor->rows[row].time_ns, space, out, err);
}

bool sum_samples(const struct dataset *dataset, const struct sum *sum, struct bytes page,
                 unsigned parts, struct sample_space *space, struct samples *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(space->arena);
    struct sample_reader reader;
    const struct bytes pages[CHUNK_PAGES] = {[CHUNK_SAMPLES] = page};
    return sample_reader_open(&reader, &scratch, dataset, sum->group, NULL, parts, pages, err) &&
           sample_reader_next(&reader, sum->sample_count, 0, space, out, err);
}
