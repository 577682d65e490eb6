/* Any uploaded flame graph can be drawn, and what is drawn is UTF-8 and reads back to its total. */
#include <assert.h>

#include "common/formats/dot_write.h"
#include "common/formats/loose_time.h"
#include "services/query-frontend/pyroscope/flame.h"
#include "services/query-frontend/pyroscope/viewed_file.h"

static bool read_tree(struct arena *arena, struct bytes in, struct tree *tree, struct err *err)
{
    struct viewed_file file;
    return viewed_file_read(&file, arena, in, &decode_limits_default, err) &&
           viewed_file_tree(&file, file.types.items, tree, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct profile_type type = {.sample_unit = BYTES_INIT("bytes")};
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct buffer json = {.arena = &arena}, dot = {.arena = &arena};
    struct tree tree, again;
    struct flame flame;
    struct err err;
    int64_t time_ns;
    if (loose_time_parse((struct bytes){data, size}, 0, &time_ns) ||
        !read_tree(&arena, (struct bytes){data, size}, &tree, &err) ||
        !flame_of_tree(&arena, &tree, size % 8, &flame, &err) ||
        !dot_write(&dot, &tree, &type, size % 8, &err))
        return 0;
    flame_put_json(&json, &flame, &type);
    assert(bytes_is_utf8(buffer_bytes(&json)) && bytes_is_utf8(buffer_bytes(&dot)));
    if (!json.failed && read_tree(&arena, buffer_bytes(&json), &again, &err))
        assert(again.nodes[0].total == tree.nodes[0].total);
    else
        assert(json.failed || err.code == ERR_LIMIT);
    return 0;
}
