#include "bpf-agent/runtimes/go/program.h"

#include "common/base/reader.h"

#define FIRST_MINOR 18
#define LAST_MINOR 26
#define LAST_MINOR_WITH_MAP 23
#define KNOWN "1.18 to 1.26 are known"

#define INFO_MAGIC "\xff Go buildinf:"
#define INFO_HEAD_BYTES 32
#define INFO_FLAGS_OFFSET 15
#define INFO_IS_INLINE 2 /* From 1.18, the version follows the head. */

/* The runtime is among the first code of a program. */
#define SEARCH_BYTES (4 * MIB)
#define WINDOW_BYTES (32 * KIB)

/* From each release's debug information. */
static const struct {
    uint16_t m_goroutine;
    uint16_t g_labels;
} releases[LAST_MINOR + 1] = {
    [18] = {192, 360}, [19] = {192, 360}, [20] = {192, 360}, [21] = {192, 344}, [22] = {192, 344},
    [23] = {192, 352}, [24] = {192, 352}, [25] = {184, 344}, [26] = {184, 352},
};

/* "go1.22.3" or "go1.23rc1", perhaps with more after it. 0 for anything else. */
static unsigned minor_of(struct bytes version)
{
    struct bytes prefix = BYTES("go1.");
    if (!bytes_has_prefix(version, prefix))
        return 0;
    unsigned minor = 0;
    for (size_t i = prefix.size; i < MIN(version.size, prefix.size + 3); i++) {
        if (version.data[i] < '0' || version.data[i] > '9')
            break;
        minor = minor * 10 + (version.data[i] - '0');
    }
    return minor;
}

static bool read_minor(const struct elf_file *file, unsigned *minor, struct err *err)
{
    const struct elf_section *section = elf_find_section(file, ".go.buildinfo");
    uint8_t space[128];
    struct bytes info = {space, section ? MIN(section->size_bytes, sizeof space) : 0}, version;
    if (info.size < INFO_HEAD_BYTES || !elf_read(file, section->offset, space, info.size, err) ||
        !bytes_has_prefix(info, BYTES(INFO_MAGIC)))
        return err_set(err, ERR_UNIMPLEMENTED, "it does not say its version");
    if (!(space[INFO_FLAGS_OFFSET] & INFO_IS_INLINE))
        return err_set(err, ERR_UNIMPLEMENTED, "it is older than Go 1.18; " KNOWN);
    struct reader r = reader_of(bytes_slice(info, INFO_HEAD_BYTES, SIZE_MAX));
    *minor = reader_sized(&r, &version) ? minor_of(version) : 0;
    if (!*minor)
        return err_set(err, ERR_UNIMPLEMENTED, "it is not from a release of Go; " KNOWN);
    return (*minor >= FIRST_MINOR && *minor <= LAST_MINOR) ||
           err_set(err, ERR_UNIMPLEMENTED, "it is from Go 1.%u; " KNOWN, *minor);
}

/* Assembly calls Go code through wrappers that zero X15 and then load the goroutine into R14:
 *
 *     xorps %xmm15, %xmm15; mov %fs:OFFSET, %r14
 *     xorps %xmm15, %xmm15; mov $OFFSET, %r14; mov %fs:(%r14), %r14      position-independent */
static bool find_load(struct bytes code, int32_t *offset)
{
    static const struct bytes forms[][2] = {
        {BYTES_INIT("\x45\x0f\x57\xff\x64\x4c\x8b\x34\x25"), BYTES_INIT("")},
        {BYTES_INIT("\x45\x0f\x57\xff\x49\xc7\xc6"), BYTES_INIT("\x64\x4d\x8b\x36")},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        size_t at = bytes_find(code, forms[i][0]);
        struct bytes rest =
            bytes_slice(bytes_slice(code, at, SIZE_MAX), forms[i][0].size, SIZE_MAX);
        if (rest.size >= sizeof *offset &&
            bytes_has_prefix(bytes_slice(rest, sizeof *offset, SIZE_MAX), forms[i][1])) {
            memcpy(offset, rest.data, sizeof *offset);
            return true;
        }
    }
    return false;
}

/* With cgo, it depends on the C code's thread-local variables. There are many wrappers, so one that
 * a window's edge divides is not missed. */
static bool find_goroutine(const struct elf_file *file, uint64_t code_start, int32_t *offset,
                           struct err *err)
{
    uint8_t window[WINDOW_BYTES];
    for (uint64_t at = 0;
         at < SEARCH_BYTES && elf_read_at(file, code_start + at, window, sizeof window, err);
         at += sizeof window)
        if (find_load((struct bytes){window, sizeof window}, offset))
            return true;
    return err_set(err, ERR_UNIMPLEMENTED, "this build keeps its goroutines in an unknown place");
}

bool go_program_offsets(const struct elf_file *file, uint64_t code_start, struct go_offsets *out,
                        struct err *err)
{
    unsigned minor;
    if (!read_minor(file, &minor, err))
        return false;
    *out = (struct go_offsets){0, releases[minor].m_goroutine, releases[minor].g_labels,
                               minor <= LAST_MINOR_WITH_MAP};
    return find_goroutine(file, code_start, &out->thread_goroutine, err);
}
