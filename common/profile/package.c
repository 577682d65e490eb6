#include "common/profile/package.h"

#include "common/profile/unnamed.h"

struct bytes path_base(struct bytes path)
{
    const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? bytes_slice(path, (size_t)(slash - path.data) + 1, path.size) : path;
}

static bool is_capital(struct bytes text)
{
    return text.size && text.data[0] >= 'A' && text.data[0] <= 'Z';
}

/* Without arguments, type parameters or a return type. */
static struct bytes bare(struct bytes name)
{
    size_t from = 0;
    while (from < name.size && (name.data[from] == '<' || name.data[from] == '&'))
        from++;
    size_t to = from;
    for (; to < name.size && !strchr("([<", name.data[to]); to++) {
        if (name.data[to] == ':')
            return bytes_slice(name, from, to + 1);
        if (name.data[to] == ' ')
            from = to + 1;
    }
    return bytes_slice(name, from, to);
}

/* The lower-case words before a class and its method, else the first word. */
static size_t dotted_package_size(struct bytes name)
{
    struct bytes rest = name;
    size_t first = bytes_split(&rest, '.').size;
    while (rest.size) {
        size_t before = name.size - rest.size - 1;
        if (is_capital(bytes_split(&rest, '.')))
            return rest.size && !is_capital(name) ? before : first;
    }
    return first;
}

struct bytes name_package(struct bytes name)
{
    struct unnamed unnamed;
    if (name_is_unnamed(name))
        return unnamed_decode(name, &unnamed) ? path_base(unnamed.binary) : (struct bytes){0};
    name = bare(name);
    size_t scope = MIN(bytes_find(name, BYTES(":")), bytes_find(name, BYTES("#")));
    scope = MIN(scope, bytes_find(name, BYTES("\\")));
    if (scope != SIZE_MAX)
        return bytes_slice(name, 0, scope);

    struct bytes last = path_base(name);
    size_t folders = name.size - last.size;
    if (bytes_find(last, BYTES(".")) == SIZE_MAX)
        return (struct bytes){0};
    if (!folders)
        return bytes_slice(name, 0, dotted_package_size(name));
    return bytes_slice(name, 0,
                       is_capital(last) ? folders - 1 : folders + bytes_split(&last, '.').size);
}
