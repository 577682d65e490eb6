#include "tests/unit/support/shelf.h"

#include <assert.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bucket/bucket.h"

void shelf_fill(struct shelf *shelf, struct world *world)
{
    *shelf = (struct shelf){"/tmp/flarestack-shelf-XXXXXX", .part = BACKEND__PART__INIT};
    Backend__Part *part = &shelf->part;
    struct err err;
    assert(
        mkdtemp(shelf->folder) &&
        bucket_open(arena_printf(world->arena, "file://%s", shelf->folder), &shelf->bucket, &err));
    part->to = INT64_MAX;
    part->sources = ARENA_ARRAY(world->arena, Backend__Source *, world->refs.count);
    VEC_EACH(ref, &world->refs) {
        Backend__Source *source = ARENA_NEW(world->arena, Backend__Source);
        backend__source__init(source);
        source->key = arena_printf(world->arena, "object-%zu.", part->n_sources);
        source->dataset = (Stored__Dataset *)ref->where;
        assert(bucket_put(shelf->bucket, source->key, world_object(ref), 0, &err));
        part->sources[part->n_sources++] = source;
    }
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

void shelf_remove(struct shelf *shelf)
{
    bucket_free(shelf->bucket);
    nftw(shelf->folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

bool shelf_run(struct shelf *shelf, Backend__Query *query, struct unit *unit, struct arena *arena,
               struct bytes *answer, struct err *err)
{
    Backend__RunRequest request = BACKEND__RUN_REQUEST__INIT;
    request.query = query;
    request.parts = (Backend__Part *[]){&shelf->part};
    request.n_parts = 1;
    unit->request = &request;
    unit->reads.bucket = shelf->bucket;
    unit->reads.deadline_ns = INT64_MAX;
    struct arena work = arena_with_limit(32 * MIB);
    bool ok = unit_run(unit, &work, arena, answer, err);
    assert(work.held_bytes == 0);
    unit->request = NULL;
    return ok;
}
